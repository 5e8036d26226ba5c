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

def heavy
  spin(300_000)
end

def light
  spin(100_000)
end

puts 'ready'
in_heavy = in_light = 0.0
until IO.select([$stdin], nil, nil, 0)
  2.times do
    in_heavy += timed { heavy }
    in_light += timed { light }
  end
end
puts in_heavy / (in_heavy + in_light)
