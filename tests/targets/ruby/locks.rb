# Threads that wait for ever, each for what its name says.
require "monitor"

mutex = Mutex.new
monitor = Monitor.new
mutex.lock
monitor.enter
own = Mutex.new
reader, _writer = IO.pipe

threads = {
  "lock: Mutex#lock" => -> { mutex.lock },
  "lock: Mutex#synchronize" => -> { mutex.synchronize {} },
  "lock: Monitor" => -> { monitor.synchronize {} },
  "sleep-or-io: sleep with a Mutex" => -> { Mutex.new.synchronize { sleep } },
  "sleep-or-io: condition" => -> { own.synchronize { ConditionVariable.new.wait(own) } },
  "sleep-or-io: Queue" => -> { Queue.new.pop },
  "sleep-or-io: read" => -> { reader.read }
}.map { |name, wait| Thread.new(&wait).tap { |thread| thread.name = name } }

Thread.pass until threads.all?(&:stop?)
puts "ready"
$stdout.flush
$stdin.read
