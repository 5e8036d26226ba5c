# Parks threads in several kinds of frame, after enough calls for a JIT.
module Shop
  class Cart
    def self.build(queue)
      new.total(queue)
    end

    def total(queue)
      [1].each { discount(queue) }
    end

    define_method(:discount) do |queue|
      'text' =~ /x/
      raise 'failure'
    rescue RuntimeError
      long(queue)
    end

    class_eval "def long(queue)\n#{"x = [1].size + 1\n" * 100}queue.pop\nend", 'long.rb'
  end
end

anonymous = Class.new(Shop::Cart)
30.times { anonymous.build([]) }
threads = [
  Thread.new { anonymous.build(Queue.new) },
  Thread.new { Fiber.new { Fiber.new { Shop::Cart.build(Queue.new) }.resume }.resume }
]
threads[0].name = 'worker'
Thread.pass until threads.all?(&:stop?)
puts 'ready'
$stdout.flush
[1].each { $stdin.gets }
