# Fills the heap, prints what ObjectSpace and GC.stat say of it, and waits.
require 'objspace'

module Shop
  Order = Struct.new(:id, :lines)

  class Cart
    def initialize
      @a = @b = @c = @d = @e = 0
    end
  end
end

scale = Integer(ENV.fetch('SCALE', 1))
text = 'x' * 5000
list = Array.new(500, 0)
$held = [
  Array.new(20_000 * scale) { Shop::Cart.new },
  Array.new(7000 * scale) { |i| Shop::Order.new(i, [i] * (i % 40)) },
  Array.new(30) { Shop::Cart.new.tap { |cart| def cart.special; end } },
  Array.new(10_000 * scale) { |i| 'y' * (i % 900) },
  Array.new(1000) { |i| text[i..-1] },
  Array.new(1000) { |i| list[1 + i % 100..-1] },
  Array.new(3000) { |i| (0..i % 30).to_h { |key| [key, i] } },
  (0..50_000).to_h { |key| [key, key] },
  Array.new(100) { Class.new.new }
]
$stdout.sync = true
3.times { GC.start }
GC.disable
[Shop::Cart, Shop::Order].each { |kind| puts "#{kind} count #{ObjectSpace.each_object(kind).count}" }
[String, Array, Hash, Shop::Cart].each { |kind| puts "#{kind} bytes #{ObjectSpace.memsize_of_all(kind)}" }
puts 'ready'
$stdin.gets
