# Parks one named thread in each kind of frame, and prints what Ruby says their stacks are.
require 'sandwich'
$stdout.sync = true
$parking = false
READER, WRITER = IO.pipe

def park
  READER.sysread(1) if $parking
end

module Shop
  module Priced
    def price
      park
    end
  end

  class Cart
    include Priced

    def self.build
      new
    end

    def initialize
      park if Thread.current.name == 'singleton'
    end

    def total
      [1].each do
        [2].each do
          price
        end
      end
    end

    def call
      'text' =~ /x/ # moves the method entry into an svar
      Checkout.new.call
    end

    def escaped
      block = proc do
        park
      end
      block.call
    end

    def recover
      raise 'failure'
    rescue RuntimeError
      park
    end

    def original
      park
    end
    alias renamed original

    define_method(:discount) do
      [1].each { park }
    end

    def größe
      park
    end
  end

  class Checkout
    def call
      park
    end
  end

  def self.open
    park
  end
end

# Long enough to reach the second block of the table of ranks.
eval "def long\n#{"  x = [1].size + 1\n" * 300}  park\n  x\nend", binding, 'long.rb', 1
eval "def caf\xE9\n  park\nend".dup.force_encoding('ISO-8859-1'), binding, 'latin.rb', 1

def descend(depth)
  depth.zero? ? park : descend(depth - 1)
end

def relayed
  park
end

anonymous = Class.new do
  def run
    park
  end
end
cart = Shop::Cart.new
def cart.special
  park
end

SHAPES = {
  'blocks' => -> { Shop::Cart.new.total },
  'singleton' => -> { Shop::Cart.build },
  'module function' => -> { Shop.open },
  'two classes with call' => -> { Shop::Cart.new.call },
  'escaped' => -> { Shop::Cart.new.escaped },
  'rescue' => -> { Shop::Cart.new.recover },
  'alias' => -> { Shop::Cart.new.renamed },
  'define_method' => -> { Shop::Cart.new.discount },
  'utf-8' => -> { Shop::Cart.new.größe },
  'latin-1' => -> { send("caf\xE9".dup.force_encoding('ISO-8859-1')) },
  'anonymous' => -> { anonymous.new.run },
  'instance' => -> { cart.special },
  'long' => -> { long },
  'deep' => -> { descend(300) },
  'sandwich' => -> { Sandwich.protect { Sandwich.relay(self, :relayed) } },
  'c calls c' => -> { Sandwich.relay($parking ? Queue.new : [], :pop) },
  'fibers' => -> { Fiber.new { Fiber.new { Shop.open }.resume }.resume }
}.freeze

SHAPES.each_value { |shape| 5.times { shape.call } } # for the JIT
$parking = true
threads = SHAPES.map do |name, shape|
  Thread.new do
    Thread.current.name = name
    shape.call
  end
end
Thread.pass until threads.all? { |thread| thread.status == 'sleep' }

threads.each do |thread|
  thread.backtrace_locations.each do |place|
    puts [thread.name, place.label, place.path, place.lineno].map { |field| field.to_s.b }.join("\t")
  end
end
puts 'ready'
$stdin.read
