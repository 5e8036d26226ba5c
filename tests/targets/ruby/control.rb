# Every way into and out of the VM that we know of, over and over.
require 'sandwich'
$stdout.sync = true

class Missing
  def method_missing(_name)
    1
  end

  def respond_to_missing?(*)
    true
  end

  def to_s
    'missing'
  end
end

def unwinding
  [1].each { Sandwich.protect { raise 'deep' } }
rescue RuntimeError
  catch(:out) { [1].each { throw :out } }
ensure
  [1, 2].each { |number| break if number == 1 }
end

def indirect
  Missing.new.anything
  "#{Missing.new}!"
  method(:unwinding).call
  [3, 1, 2].each_with_index.sort_by { |number, _| -number }.map(&:first)
  instance_eval { eval '1 + 1', binding, __FILE__, __LINE__ }
  Class.new { define_method(:made) { 1 } }.new.made
  [1, 2].each.next
end

def traced
  TracePoint.new(:call, :c_call, :return, :b_call, :b_return, &:lineno).enable { unwinding }
end

trap('USR2') { unwinding }
puts 'ready'
loop do
  100.times { indirect }
  traced
  Process.kill('USR2', Process.pid)
  ObjectSpace.define_finalizer(Object.new, proc { unwinding })
end
