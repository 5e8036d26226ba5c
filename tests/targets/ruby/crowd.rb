# Many sleeping threads, and one that is deeper than a profile allows.
$stdout.sync = true

def descend(depth)
  depth.zero? ? sleep : [depth].each { descend(depth - 1) }
end

def idle
  sleep
end

threads = Array.new(Integer(ENV.fetch('THREADS', 200))) { Thread.new { idle } }
threads << Thread.new { descend(200) }
Thread.pass until threads.all? { |thread| thread.status == 'sleep' }
puts 'ready'
$stdin.read
