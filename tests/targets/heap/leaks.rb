# Plants one kind of leak for each line that it reads, and prints the bytes that Ruby gives for it.
require 'objspace'
require 'set'

class Order
  def initialize(number)
    @number = number
    @note = 'n' * 2000
  end

  def bytes
    ObjectSpace.memsize_of(self) + ObjectSpace.memsize_of(@note)
  end
end

module Shop
  BY_NUMBER = {}
  QUEUE = Queue.new
  SET = Set.new
  Ledger = Struct.new(:lines)
  LEDGER = Ledger.new([])
  WEAK = ObjectSpace::WeakMap.new

  # As Concurrent::Map is.
  class Map
    attr_reader :backend

    def initialize
      @backend = {}
    end
  end
  MAP = Map.new

  class Cache
    @entries = {}
    @@all = []
    singleton_class.attr_accessor :entries

    def self.all
      @@all
    end
  end

  class Bus
    @subscribers = []

    def self.listen(order)
      @subscribers << -> { order }
    end
  end
end
$orders = []
Thread.current[:basket] = []
Thread.current.thread_variable_set(:basket, [])

def serve(inbox)
  pending = []
  loop { pending << inbox.pop }
end
inbox = Queue.new
Thread.new { serve(inbox) }

LEAKS = {
  'constant' => ->(order) { Shop::BY_NUMBER["s3cr3t #{Shop::BY_NUMBER.size}"] = order },
  'class ivar' => ->(order) { Shop::Cache.entries[Shop::Cache.entries.size] = order },
  'class variable' => ->(order) { Shop::Cache.all << order },
  'global' => ->(order) { $orders << order },
  'fiber-local' => ->(order) { Thread.current[:basket] << order },
  'thread variable' => ->(order) { Thread.current.thread_variable_get(:basket) << order },
  'local' => ->(order) { inbox << order },
  'closure' => ->(order) { Shop::Bus.listen(order) },
  'queue' => ->(order) { Shop::QUEUE << order },
  'set' => ->(order) { Shop::SET << order },
  'map' => ->(order) { Shop::MAP.backend[Shop::MAP.backend.size] = order },
  'struct' => ->(order) { Shop::LEDGER.lines << order }
}.freeze

def plant(leak)
  Array.new(1000) do |number|
    order = Order.new(number)
    Shop::WEAK[order] = order
    leak.call(order)
    order.bytes
  end.sum
end

# The marker frees the call caches of a method that has been defined anew.
class Stale
  def call; end
end
GC.disable
Stale.new.call
Stale.send(:remove_method, :call)

$stdout.sync = true
puts 'ready'
while (line = $stdin.gets)
  bytes = plant(LEAKS.fetch(line.chomp))
  GC.disable
  10.times { Array.new(40_000) } # garbage, more than any leak
  Thread.pass until inbox.empty? && inbox.num_waiting == 1
  puts bytes
end
