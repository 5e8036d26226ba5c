# Prices shopping carts and archives their receipts, for three seconds of CPU time.
# Part of the time is spent in Ruby, and part in C: the JSON extension and zlib.

require "json"
require "zlib"

module Shop
  Item = Struct.new(:name, :cents, :quantity)

  class Cart
    def self.build(seed)
      new(Array.new(40) { |i| Item.new("item #{(seed * 31 + i) % 997}", 99 + i * 37, 1 + i % 4) })
    end

    def initialize(items)
      @items = items
    end

    def total
      @items.sum { |item| item.cents * item.quantity - discount(item) }
    end

    def discount(item)
      item.name.match?(/7\z/) ? item.cents / 10 : 0
    end

    def receipt
      { total: total, lines: @items.sort_by(&:name).map(&:to_h) }
    end
  end

  class Archive
    attr_reader :bytes

    def initialize
      @bytes = 0
    end

    def store(receipt)
      @bytes += Zlib::Deflate.deflate(JSON.generate(receipt)).bytesize
    end
  end
end

seconds = Float(ARGV.fetch(0, 3))
archive = Shop::Archive.new
orders = 0
while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < seconds
  500.times { archive.store(Shop::Cart.build(orders += 1).receipt) }
end
puts "archived #{orders} orders in #{archive.bytes} bytes"
