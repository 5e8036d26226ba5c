# The Ruby twin of target.lua.  A third of its frames are entered from C.
# Usage: ruby target.rb FRAMES
require "json"
require_relative "pause"

def receipt(seed)
  items = Array.new(20) { |i| { name: "item #{(seed * 31 + i * 7) % 997}", cents: 99 + i * 37 } }
  JSON.generate(lines: items.sort_by { |item| item[:name] }, total: items.sum { |item| item[:cents] })
end

def work(seconds)
  start = now_ns
  requests = 0
  receipt(requests += 1) while now_ns < start + seconds * 1e9
  puts requests * 1e9 / (now_ns - start)
end

def descend(levels)
  return (1..1).each { descend(levels - 1) } if levels > 0

  $stdout.sync = true
  puts "ready"
  while (words = $stdin.gets&.split)
    words[0] == "pause" ? puts(pause(Float(words[1]), Integer(words[2]))) : work(Float(words[1]))
  end
end

descend((Integer(ARGV[0]) - 2) / 3)
