# Threads that hold locks and wait for them.  The first argument says how.
require "monitor"

def start(name, &work)
  Thread.new(&work).tap { |thread| thread.name = name }
end

# Each takes its own lock, and then, once all have, its neighbour's.
def deadlock
  locks = [Mutex.new, Monitor.new, Mutex.new]
  gate = Queue.new
  threads = %w[first second third].each_with_index.map do |name, index|
    start(name) { locks[index].synchronize { gate.pop; locks[(index + 1) % 3].synchronize {} } }
  end
  Thread.pass until gate.num_waiting == 3
  gate.close
  Thread.pass until gate.num_waiting.zero?
  threads << start("bystander") { locks[0].lock }
end

# The lock changes hands at each line of input, while the last waiter sleeps on.
def relay
  lock = Mutex.new
  %w[early late waiter].map do |name|
    start(name) { lock.synchronize { $stdin.gets } }.tap { |thread| Thread.pass until thread.stop? }
  end
end

def hog
  start("victim") { loop { sleep 0.001 } }
  start("hog") { loop {} }
  []
end

threads = send(ARGV[0])
sleep 0.01 until threads.all?(&:stop?)
puts "ready"
$stdout.flush
IO.pipe.then { |reader, writer| reader.read && writer }
