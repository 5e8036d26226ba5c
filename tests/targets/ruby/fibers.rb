# Switches between fibers as fast as it can.
$stdout.sync = true

def produce
  loop { Fiber.yield 20.times.sum }
end

def relay(source)
  loop { Fiber.yield source.resume }
end

def consume(source)
  loop { source.resume }
end

puts 'ready'
consume(Fiber.new { relay(Fiber.new { produce }) })
