# Makes up call chains for ARGV[0] seconds, runs each once and drops it. Each prints Ruby's own backtrace from its leaf.
RANDOM = Random.new(1)
# How a link may be written. SELF is its name, and NEXT calls the one after it.
LINKS = [
  "def SELF\n  NEXT\nend",
  "def SELF\n  'a' =~ /a/\n\n  NEXT\nend",
  "def SELF\n  [0].each do\n    NEXT\n  end\nend",
  "def SELF\n  { a: 1 }.each_value do\n    [1].sort_by do\n      NEXT\n      0\n    end\n  end\nend",
  "def SELF(kept = 1)\n  later = -> { kept && NEXT }\n  later.call\nend",
  "def SELF\n  yielding do\n    NEXT\n  end\nend",
  "def SELF\n  catch(:out) do\n    throw :out, NEXT\n  end\nend",
  "def SELF\n#{"  x = 1\n  x += x.succ\n" * 90}  NEXT\nend",
  "def SELF\n  [1].each { raise 'x' }\nrescue StandardError\n  nil\nend\n" \
  "alias old_SELF SELF\ndef SELF\n  old_SELF\n  NEXT\nend"
].freeze
# Where its method may be: the start of the source, the receiver, and what a name starts with.
OWNERS = [
  ['class Made::OWNER', 'Made::OWNER.new', 'Made::OWNER#'],
  ["class Made::OWNER\n@a, @b = 'Other', Integer", 'Made::OWNER.new', 'Made::OWNER#'],
  ['module Made::OWNER', 'Object.new.extend(Made::OWNER)', 'Made::OWNER#'],
  ['module Made::OWNER; end; class << Made::OWNER', 'Made::OWNER', 'Made::OWNER.']
].freeze
PREFIXES = {}

module Made; end

def yielding = yield

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

# Before 3.4 a label has no class. Frames in C have their caller's line.
def describe(place)
  prefix = PREFIXES[place.base_label]
  return "*#{place.base_label} 0" unless prefix

  "#{place.label.sub(/\S+\z/) { prefix + place.base_label }} #{place.lineno}"
end

def report(number, places)
  puts [number, *places.reverse.map { describe(_1) }].join("\t")
end

def source(number, index, call)
  opening, receiver, prefix = OWNERS.sample(random: RANDOM).map { _1.gsub('OWNER', "C#{number}x#{index}") }
  name = "link#{index}_#{number}"
  PREFIXES[name] = prefix
  body = LINKS.sample(random: RANDOM).gsub('SELF', name).gsub('NEXT', call)
  ["#{"\n" * RANDOM.rand(3)}#{opening}\n#{body}\nend\n", "#{receiver}.#{name}"]
end

def leaf(number) = <<~RUBY
  def Made.tiny_#{number}(value) = value + 1
  def Made.spin_#{number}
    report(#{number}, caller_locations)
    stop = now + 0.004
    while now < stop
      i = 0
      i = tiny_#{number}(i) while i < 200
      [1, 2, 3].each { tiny_#{number}(_1) }
    end
  end
RUBY

def run(number)
  text = leaf(number)
  call = "Made.spin_#{number}"
  RANDOM.rand(1..20).times do |index|
    more, call = source(number, index, call)
    text += more
  end
  RubyVM::InstructionSequence.compile("#{text}def Made.start = #{call}", "chain#{number}.rb").eval
  start = Made.method(:start)
  case number % 4
  when 0 then Thread.new { start.call }.join
  when 1 then Fiber.new { start.call }.resume
  else start.call
  end
  Made.constants.each { Made.send(:remove_const, _1) }
  Made.singleton_methods.each { Made.singleton_class.remove_method(_1) }
  PREFIXES.clear
end

$VERBOSE = nil
$stdout.sync = true
stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + ARGV[0].to_f
(1..).each do |number|
  run(number)
  GC.start(full_mark: false) if number % 5 == 2
  GC.compact if (number % 100).zero?
  break if Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) > stop
end
