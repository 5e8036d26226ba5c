# Spends about 75% of its time in one method and 25% in another, and prints the true share.
$stdout.sync = true

def spin(rounds)
  sum = 0
  i = 0
  while i < rounds
    sum += i & 7
    i += 1
  end
  sum
end

def timed
  start = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
  yield
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - start
end

def heavy(rounds)
  spin(3 * rounds)
end

def light(rounds)
  spin(rounds)
end

puts 'ready'
rounds = 1000
in_heavy = in_light = 0.0
while in_heavy + in_light < Float(ARGV[0] || 1e9)
  in_heavy += timed { heavy(rounds) }
  in_light += turn = timed { light(rounds) }
  # On a busy machine a sample stands for a whole time slice, so a turn must be much longer.
  rounds *= 3 if turn < 0.03
end
puts in_heavy / (in_heavy + in_light)
