# Suspends fibers in many ways, prints the lines of each one's Ruby frames, and waits.
# Those that are finished, unstarted or collected are not printed.
require 'fiber' unless Fiber.respond_to?(:current)
$stdout.sync = true
$stacks = []

# Before Ruby 3, only a fiber itself can list its frames.
def note_stack(*resumers) $stacks << [[Fiber.current, *resumers], caller_locations(1)] end

def pause; note_stack; Fiber.yield; end

def descend(levels)
  levels.zero? ? pause : (1..1).each do
    descend(levels - 1)
  end
end

def start(&body)
  Fiber.new(&body).tap(&:resume)
end

Thread.new { 200.times { start { Fiber.yield } } }.join
$held = [start { descend(1) }, start { descend(100) }, start { 0 }, Fiber.new { descend(2) }]
$held += Array.new(Integer(ENV.fetch('COPIES', 20))) { start { descend(0) } }
$held << Enumerator.new { |out| note_stack; out << 1 }.tap(&:next)
other = Thread.new do
  $held << start { descend(3) }
  # This fiber runs, and is no task.  Nor is the one that has resumed it.
  Fiber.new { Fiber.new { sleep }.resume }.resume
end
Thread.pass until other.stop?

if RUBY_VERSION >= '3.1'
  # As under a scheduler: a fiber resumes another, which then hands control to the event loop.
  event_loop = Fiber.current
  $held << Fiber.new do
    outer = Fiber.current
    $held << Fiber.new { note_stack(outer); event_loop.transfer }
    $held.last.resume
  end
  $held.last.transfer
end

3.times { GC.start }
$stacks.each do |fibers, places|
  places = fibers.flat_map(&:backtrace_locations) if RUBY_VERSION >= '3'
  puts places.select { |place| place.path == __FILE__ }.map(&:lineno).join(' ')
end
puts 'ready'
$stdin.gets
