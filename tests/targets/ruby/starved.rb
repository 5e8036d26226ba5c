# One thread makes queries of a millisecond, and after each must wait for two that hog the GVL.
# An argument limits their number.
def query = sleep(0.001)

started = Queue.new
2.times do
  Thread.new do
    started << true
    loop { 1 + 1 }
  end
end
2.times { started.pop }
Thread.new { Integer(ARGV[0] || 1e9).times { query } }.join
