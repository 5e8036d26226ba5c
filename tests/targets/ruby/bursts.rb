# Spends a tenth of its CPU time in bursts of a millisecond, each under 60 to 1,000 frames.
# The way down and back is part of the burst.  It keeps to that share by its own CPU clock.
def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def count(steps)
  step = 0
  step += 1 while step < steps
end

def descend(levels, steps)
  levels.zero? ? count(steps) : (1..1).each { descend(levels - 1, steps) }
end

# A level is three frames.
def burst(steps) = descend(rand(60..1000) / 3, steps)

def timed
  start = cpu_time
  yield
  cpu_time - start
end

steps_per_second = 1e6 / Array.new(5) { timed { count(1_000_000) } }.min
start = cpu_time
in_bursts = 0
puts 'ready'
$stdout.flush
loop do
  in_bursts += timed { burst((steps_per_second / 1000).to_i) }
  while (left = 10 * in_bursts - (cpu_time - start)).positive?
    count((left * steps_per_second * 0.8).to_i)
  end
end
