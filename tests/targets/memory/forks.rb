# A master with much code and data, and one worker that shares it.  The worker prints its pid.
# With "busy", the worker calls all the code in turn.
$rows = []
handlers = Array.new(3000) do |i|
  100.times { $rows << "row #{i}" }
  eval("class Handler#{i}; def call; n = 0; n += 1 while n < @turns; end; self; end").new
end
handlers.each { |handler| handler.instance_variable_set(:@turns, 1000) }
2.times { handlers.each(&:call) }
GC.start
$stdout.sync = true
fork do
  puts Process.pid
  handlers.each(&:call) while ARGV[0] == "busy"
  sleep
end
sleep
