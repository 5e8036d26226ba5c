# Threads fill their own arenas and free most of it.  Then it forks a worker that leaks on request.
require 'fiddle'

def malloc_free
  read, write = IO.pipe
  stream = Fiddle::Function.new(Fiddle::Handle::DEFAULT['fdopen'],
                                [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOIDP)
  info = Fiddle::Function.new(Fiddle::Handle::DEFAULT['malloc_info'],
                              [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP], Fiddle::TYPE_INT)
  flush = Fiddle::Function.new(Fiddle::Handle::DEFAULT['fflush'], [Fiddle::TYPE_VOIDP],
                               Fiddle::TYPE_INT)
  file = stream.call(write.fileno, 'w')
  info.call(0, file)
  flush.call(file)
  totals = read.readpartial(1 << 16).scan(/<total type="(?:fast|rest)" count="\d+" size="(\d+)"/)
  totals.last(2).flatten.sum(&:to_i)
end

$stdout.sync = true
$kept = Array.new(3) do
  Thread.new { Array.new(8000) { |i| 'x' * (1000 + i % 3000) }.each_slice(10).map(&:first) }
end.map(&:value)
3.times { GC.start }
GC.disable
puts malloc_free
puts 'ready'
$stdin.gets

LEAK = []
fork do
  puts Process.pid
  while $stdin.gets
    5000.times { LEAK << 'y' * 2000 }
    puts 'grown'
  end
end
Process.wait
