def now_ns = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

# Spins on the clock, and returns the median of its `stops` longest gaps, and the longest, in us.
def pause(seconds, stops)
  GC.disable
  gaps = []
  last = now_ns
  finish = last + (seconds * 1e9).to_i
  while last < finish
    now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    gaps << now - last if now - last > 2000
    last = now
  end
  GC.enable
  gaps.sort!.reverse!
  "#{(gaps[stops / 2] || 0) / 1e3} #{(gaps[0] || 0) / 1e3}"
end
