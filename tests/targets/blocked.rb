# The main thread blocks in a read, and a named one on a queue.
class Shop
  def serve(queue)
    queue.pop
  end

  def listen
    puts "ready"
    $stdout.flush
    [1].each { $stdin.gets }
  end
end

worker = Thread.new { Shop.new.serve(Queue.new) }
worker.name = "worker"
Thread.pass until worker.stop?
Shop.new.listen
