# Does little but call and return.  Left's methods call only Left's, and Right's only Right's.
$stdout.sync = true

class Left
  def call(number)
    leaf(number) + yielder { |value| leaf(value) }
  end

  def leaf(number)
    number.pred
  end

  def yielder
    yield 1
  end
end

class Right
  def call(number)
    leaf(number) + [number].sum { |value| leaf(value) }
  end

  def leaf(number)
    number.bit_length
  end
end

def drive(left, right)
  i = 0
  while i < 100_000
    left.call(i)
    right.call(i)
    i += 1
  end
end

3.times { drive(Left.new, Right.new) } # MJIT sleeps while it compiles
puts 'ready'
drive(Left.new, Right.new) while true
