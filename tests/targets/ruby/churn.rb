# Defines, runs and drops one numbered class after another, so that addresses are reused.
require 'sandwich'
$stdout.sync = true

def work
  deadline = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.01
  i = 0
  i += 1 while i % 1000 != 0 || Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < deadline
end

def generation(number)
  eval "class Job#{number}\n  def run#{number}\n    work\n  end\nend", TOPLEVEL_BINDING, "job#{number}.rb"
  Object.const_get("Job#{number}").new.send("run#{number}")
  Object.send(:remove_const, "Job#{number}")
end

puts 'ready'
1000.step do |number|
  generation(number)
  GC.respond_to?(:compact) && RUBY_VERSION >= '3' && number % 4 == 0 ? GC.compact : GC.start
  Sandwich.allocate if number % 4 == 2
end
