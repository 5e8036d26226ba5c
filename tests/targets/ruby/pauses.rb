# Works for some seconds, and counts the times that it neither ran nor wanted to for over 20 ms.
# Usage: pauses.rb SECONDS
STATISTICS = File.open("/proc/thread-self/schedstat")

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def queued = STATISTICS.pread(100, 0).split[1].to_i / 1e9

# It grows only while the thread is held.
def held
  loop do
    before = queued
    not_running = now - Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    return not_running - before if queued == before
  end
end

puts "ready"
$stdout.flush
finish = now + Float(ARGV[0])
last = held
long = 0
while now < finish
  20_000.times { nil }
  previous = last
  last = held
  long += 1 if last - previous > 0.02
end
puts "long=#{long}"
