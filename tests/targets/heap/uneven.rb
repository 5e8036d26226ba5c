# Has a few large objects among many small ones of each class.  Prints what Ruby says of them.
require 'objspace'

Warning[:experimental] = false
$patterns = Array.new(3000) { |i| Regexp.new("a#{i}") }
$patterns += Array.new(20) { |i| Regexp.new((1..2000).map { |j| "w#{j}x#{i}" }.join('|')) }
$buffers = Array.new(50) { IO::Buffer.new(16) } << IO::Buffer.new(8 << 20, IO::Buffer::INTERNAL)
$numbers = Array.new(50) { |i| 2**(70 + i) } << 2**8_000_000
$stdout.sync = true
3.times { GC.start }
[Regexp, IO::Buffer, Integer].each { |kind| puts "#{kind} #{ObjectSpace.memsize_of_all(kind)}" }
puts 'ready'
$stdin.gets
