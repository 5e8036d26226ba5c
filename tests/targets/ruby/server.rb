# A Sinatra application under puma, on a free port of the loopback interface.
require 'oj'
require 'puma'
require 'puma/server'
require 'sinatra/base'
$stdout.sync = true

class Item
  def initialize(number)
    @number = number
  end

  def to_hash
    { 'name' => "item #{@number}", 'price' => (1..20).sum { |part| part * @number } }
  end
end

class Catalog < Sinatra::Base
  get '/' do
    Oj.dump(Array.new(100) { |number| Item.new(number) }, mode: :custom, use_to_hash: true)
  end
end

server = Puma::Server.new(Catalog, Puma::Events.strings, min_threads: 4, max_threads: 4)
port = server.add_tcp_listener('127.0.0.1', 0).addr[1]
server.run
puts port
puts 'ready'
$stdin.read
