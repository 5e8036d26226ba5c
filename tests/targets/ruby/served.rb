# puma with the handlers of service.rb, as "rails", as "rack" with Rack::Runtime, or as "bare".
require "logger"
require "puma"
require "puma/server"
require "rack"
require_relative "service"

def serve(query)
  Service.timed { Service.public_send(query["handler"], query["a"], query["b"]) }
end

class Plain
  def call(env) = [200, {}, [serve(Rack::Request.new(env).params)]]
end

# Runs the handler before the controller, if the query asks for that.
class Early
  def initialize(app) = @app = app

  def call(env)
    query = Rack::Request.new(env).params
    env["took"] = serve(query) if query["early"]
    @app.call(env)
  end
end

def rails
  require "action_controller/railtie"
  Object.const_set(:CartsController, Class.new(ActionController::API) do
    def show = render(plain: request.env["took"] || serve(params))
  end)
  Object.const_set(:Shop, Class.new(Rails::Application))
  Shop.configure do
    config.eager_load = config.cache_classes = config.api_only = true
    config.secret_key_base = "0" * 64
    config.logger = Logger.new(nil)
    config.hosts.clear
    config.middleware.use(Early)
  end
  Shop.initialize!
  Shop.routes.draw { get "/cart", to: "carts#show" }
  Shop.instance
end

app = ARGV[0] == "rails" ? rails : Plain.new
app = Rack::Runtime.new(app) if ARGV[0] == "rack"
GC.disable if ARGV[1] == "no-gc"
server = Puma::Server.new(app, Puma::Events.strings, min_threads: 4, max_threads: 4)
puts server.add_tcp_listener("127.0.0.1", 0).addr[1]
server.run
puts "ready"
$stdin.read
