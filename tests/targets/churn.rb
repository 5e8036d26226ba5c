# Deep recursion, new code, compaction and threads, with a result that must not change.
def depth(levels) = levels.zero? ? 0 : 1 + [levels].sum { |level| depth(level - 1) }

total = 0
8.times do |round|
  worker = Class.new { class_eval("def run(n) = (1..n).sum { |i| i * #{round} }") }
  total += Array.new(3) { Thread.new { worker.new.run(20_000) + depth(300) } }.sum(&:value)
  total += Fiber.new { Fiber.yield depth(100) }.resume
  GC.respond_to?(:compact) ? GC.compact : GC.start
end
puts total
