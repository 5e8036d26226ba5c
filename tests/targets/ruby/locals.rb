# Waits under frames with many kinds of locals.  For each frame, innermost first, it prints its
# variables as its Binding lists them.
Encoding.default_external = 'UTF-8'
$stdout.sync = true
$bindings = []

def describe(value)
  case value
  when Array then "[#{value.map { |item| item.is_a?(Array) ? '[...]' : describe(item) }.join(', ')}]"
  when Hash then "{#{value.map { |pair| pair.map { |item| describe(item) }.join(' => ') }.join(', ')}}"
  when Integer then value.bit_length < 62 ? value.inspect : '#<Integer>'
  when Float, String, Symbol, Module, true, false, nil then value.inspect
  else "#<#{value.class}>"
  end
end

def wait
  $bindings.reverse_each do |scope, names|
    puts names.map { |name| "#{name}=#{describe(scope.local_variable_get(name))}" }.join("\t")
  end
  puts 'ready'
  $stdin.gets
end

def hostile
  long = 'y' * 1001
  bytes = "\e[2J\0\xff\"\\"
  crowded = (1..100).to_a
  cycle = []
  cycle << cycle
  wait
  [long, bytes, crowded]
end

# No Binding captures this one, so its locals stay on the VM's stack.
def on_the_stack(number, &unused)
  twice = number * 2
  hostile
  [twice, unused]
end

def containers(small, large = (1..12).to_h { |key| [key, -key] }.tap { |hash| (2..7).each { |key| hash.delete(key) } })
  list = [1, 'two', :three, [4]]
  longer = [1, 2, 3, 4, 5, 6, 7]
  holes = { a: 1, b: 2, c: 3 }.tap { |hash| hash.delete(:b) }
  empty = {}
  $bindings << [binding, local_variables]
  on_the_stack(21) { 0 }
end

module Shop
  class Cart
    def total(whole, fraction, *rest, flag: true, absent: nil)
      huge = 2**80
      tiny = 1e-300
      zero = 0.0
      negative = -3
      wrong = false
      fresh = "made_#{whole}".to_sym
      kind = Shop::Cart
      special = Cart.new.tap { |cart| def cart.own; end }
      größe = 'ü'
      $bindings << [binding, local_variables]
      [5].each do |item|
        doubled = item * 2.5
        $bindings << [binding, %i[item doubled]]
        containers({ 'key' => :value, 2 => nil })
      end
    end
  end
end

Shop::Cart.new.total(42, 0.1, :a, 'b')
