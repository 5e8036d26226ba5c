# Parks threads in stand-ins for the frameworks whose state lspy reads, and in a deadlock.
module ActiveSupport; module Notifications
  class Instrumenter
    def instrument(name, payload) = yield
  end
end; end

module ActiveRecord; module ConnectionAdapters
  class AbstractAdapter
    def log(sql, &block) = ActiveSupport::Notifications::Instrumenter.new.instrument("sql", {}, &block)
  end
end; end

module Minitest
  class Test
    def initialize = @NAME = "test_total"
    def run = yield
  end
end

module Sinatra
  class Base
    def call(env) = call!(env)
    def call!(env) = ActiveRecord::ConnectionAdapters::AbstractAdapter.new.log("SELECT 1") { sleep }
  end
end

locks = [Mutex.new, Mutex.new]
threads = locks.each_with_index.map do |lock, index|
  Thread.new do
    Thread.current[:state] = { "list" => [Minitest::Test.new] }
    Minitest::Test.new.run do
      lock.lock
      Thread.pass until locks.all?(&:locked?)
      locks[1 - index].lock
    end
  end
end
threads << Thread.new { Sinatra::Base.new.call({ "REQUEST_METHOD" => "GET", "sinatra.route" => "GET /:id" }) }
Thread.pass until threads.all?(&:stop?)
puts "ready"
$stdout.flush
$stdin.gets
