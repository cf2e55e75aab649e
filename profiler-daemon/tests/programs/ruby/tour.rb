# Does what ARGV[0] says in `inner`, which `outer` calls by way of a method in C.
def spin(seconds = 1)
  stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
  until Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) > stop
    i = 0
    i += 1 while i < 100_000 # line: spin
  end
end

def recurse(depth) = depth > 1 ? recurse(depth - 1) : spin

def inner(what)
  case what
  when 'spin' then spin
  when 'brief' then spin(0.02)
  when 'wait' then puts('ready') || $stdout.flush && sleep(1000)
  when 'hog' then Array.new(1000) { 'x' * (1 << 20) }
  when 'crash' then Process.kill(:SEGV, Process.pid) && sleep(10)
  when 'fork' then Process.wait(fork { spin })
  else recurse(what.to_i)
  end
end

def outer
  ARGV.sort_by { inner(_1) && 0 } # line: outer
end

outer
