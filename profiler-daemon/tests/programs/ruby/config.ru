# A Rack application that renders a page, from data that it has passed through JSON and YAML.
require 'erb'
require 'json'
require 'yaml'

PAGE = ERB.new('<% rows.each do |row| %><li><%= ERB::Util.h(row["name"]) %></li><% end %>')

run(lambda do |request|
  made = Array.new(20) { { 'name' => "<#{request['PATH_INFO']}>" * (_1 + 1), 'size' => _1 } }
  rows = YAML.safe_load(JSON.parse(made.to_json).to_yaml)
  [200, { 'content-type' => 'text/html' }, [PAGE.result_with_hash(rows: rows)]]
end)
