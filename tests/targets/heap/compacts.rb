# Keeps some objects, makes garbage, and compacts its heap again and again.
class Kept; end
$kept = Array.new(50_000) { Kept.new }
3.times { GC.compact }
puts 'ready'
$stdout.flush
loop do
  10.times { Array.new(5000) { 'x' * rand(100) } }
  GC.compact
end
