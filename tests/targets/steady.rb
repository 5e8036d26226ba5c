# Stays in one loop under 50 frames.
def descend(levels)
  return [1].each { descend(levels - 1) } if levels > 0

  puts "ready"
  $stdout.flush
  sum = 0
  sum = (sum + 1) & 255 while true
end

descend(16)
