# As churn.rb, but most collections are minor, and half the classes grow old before they are dropped.
$stdout.sync = true

def work
  deadline = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.005
  i = 0
  i += 1 while i % 1000 != 0 || Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < deadline
end

def generation(number, minor_collections)
  eval "class Job#{number}\n  def run#{number}\n    work\n  end\nend", TOPLEVEL_BINDING, "job#{number}.rb"
  minor_collections.times { GC.start(full_mark: false) }
  3.times { Object.const_get("Job#{number}").new.send("run#{number}") }
  Object.send(:remove_const, "Job#{number}")
end

puts 'ready'
1000.step do |number|
  grows_old = number % 16 < 8
  generation(number, grows_old ? 4 : 0)
  GC.start(full_mark: grows_old, immediate_sweep: number.even?)
end
