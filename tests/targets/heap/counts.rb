# For each line of input it grows, and says by how much.
$stdout.sync = true
KEPT = []
KEYS = %i[count total_allocated_objects].freeze
puts "ready"
while gets
  before = GC.stat.values_at(*KEYS)
  300_000.times { |i| KEPT << [i] }
  3.times { GC.start }
  puts GC.stat.values_at(*KEYS).zip(before).map { |now, earlier| now - earlier }.join(" ")
end
