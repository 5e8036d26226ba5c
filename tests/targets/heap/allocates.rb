# `greedy` makes 80% of the garbage in 25% of the time, in turns of 5 ms.
TURN = 0.005

def compute(rounds)
  sum = 0
  sum = (sum + rounds * rounds) % 1009 while (rounds -= 1) >= 0
  sum
end

def greedy(count)
  @last = [count, count] while (count -= 1) >= 0
end

def modest(count, rounds)
  @last = [count, compute(rounds)] while (count -= 1) >= 0
end

def seconds
  start = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
  yield
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - start
end

count = 4000
rounds = 10
# A test that asks for no share sets ROUGHLY, and is spared most of the calibration.
(ENV["ROUGHLY"] ? 4 : 40).times do
  count = (count * (TURN / seconds { greedy(count) })**0.3 / 4).ceil * 4
  rounds = (rounds * (3 * TURN / seconds { modest(count / 4, rounds) })**0.3).ceil
end
puts "ready"
$stdout.flush
loop do
  greedy(count)
  modest(count / 4, rounds)
end
