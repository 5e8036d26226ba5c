# Compiles, runs and drops one numbered block after another.  Half of them grow old first, and the
# others are freed by minor collections.
require_relative 'generations'
$stdout.sync = true

def generation(number, minor_collections)
  job = eval("-> { work(0.005) }", TOPLEVEL_BINDING, "job#{number}.rb")
  minor_collections.times { GC.start(full_mark: false) }
  3.times { job.call }
end

puts 'ready'
1000.step do |number|
  $job_number = number
  grows_old = number % 16 < 8
  generation(number, grows_old ? 4 : 0)
  GC.start(full_mark: grows_old, immediate_sweep: number.even?)
end
