# Compiles, runs and drops one numbered block after another.  Half of them grow old first, and the
# others are freed by minor collections.
$stdout.sync = true

def work
  deadline = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.005
  i = 0
  i += 1 while i % 1000 != 0 || Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < deadline
end

def generation(number, minor_collections)
  job = eval("-> { work }", TOPLEVEL_BINDING, "job#{number}.rb")
  minor_collections.times { GC.start(full_mark: false) }
  3.times { job.call }
end

puts 'ready'
1000.step do |number|
  grows_old = number % 16 < 8
  generation(number, grows_old ? 4 : 0)
  GC.start(full_mark: grows_old, immediate_sweep: number.even?)
end
