# Forks workers, gives jobs of 5 ms to random ones, and prints the CPU time of them all.
# Usage: many_workers.rb WORKERS JOBS
def cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def job
  start = cpu
  2000.times { nil } while cpu - start < 0.005
end

workers, jobs = ARGV.map { |word| Integer(word) }
Process.setrlimit(:NOFILE, 2 * workers + 100)
pipes = []
workers.times do
  reader, writer = IO.pipe
  fork do
    job while reader.sysread(1) == "j"
    exit!
  end
  reader.close
  pipes << writer
end

dice = Random.new(1)
jobs.times do
  pipes.sample(random: dice).syswrite("j")
  sleep 0.015
end
pipes.each { |pipe| pipe.syswrite("q") }
Process.waitall
puts "cpu=#{Process.times.to_a.sum}"
