# Runs the method that each line of its input names, while another thread often wants the GVL.
require "fiddle"
$stdout.sync = true

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def in_ruby
  finish = now + 0.35
  nil while now < finish
end

def in_c
  usleep, int = Fiddle::Handle::DEFAULT["usleep"], Fiddle::TYPE_INT
  Fiddle::Function.new(usleep, [int], int, need_gvl: true).call(300_000)
end

def asleep = sleep(0.5)

Thread.new { loop { sleep(0.002) } }
puts "ready"
$stdin.each_line do |name|
  send(name.chomp)
  puts "done"
end
