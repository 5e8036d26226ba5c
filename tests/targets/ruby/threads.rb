# Two threads trade the GVL, one computes without it, one sleeps, and one is no Ruby thread.
require 'sandwich'
$stdout.sync = true

def first_worker
  i = 0
  i += 1 while true
end

def second_worker
  i = 0
  i += 1 while true
end

def unlocked_worker
  Sandwich.unlocked(2**62)
end

def sleeper
  sleep
end

threads = %i[unlocked_worker sleeper first_worker second_worker].map do |name|
  Thread.new do
    Thread.current.name = name.to_s
    send(name)
  end
end
Sandwich.start_native_thread
Thread.pass until threads.all?(&:name)
puts 'ready'
$stdin.read
