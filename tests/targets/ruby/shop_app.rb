# Rack applications with planted waits, for puma.  Each request that a test holds open prints "held".
require "active_record"
require "logger"
require "sinatra/base"
require "socket"
$stdout.sync = true

def hold
  puts "held"
  sleep
end

ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "shop.sqlite3")
ActiveRecord::Base.connection.create_table(:customers, force: true) { |table| table.string :email }
class Customer < ActiveRecord::Base; end
Customer.insert_all((1..50).map { |id| { id: id, email: "s3cr3t#{id}@example.org" } })

Tenant = Class.new { def initialize(name) = @name = name }

class Shop < Sinatra::Base
  set :environment, :production

  get "/users/:name" do
    Thread.current[:tenant] = Tenant.new("acme")
    Thread.current[:limits] = { "burst" => [5, 0] }
    hold
  end

  get "/customers" do
    20.times { (1..50).each { |id| Customer.where("email = 's3cr3t#{id}@example.org'").to_a } }
    "listed"
  end

  get "/report" do
    Customer.connection.select_value(<<~SQL).to_s
      WITH RECURSIVE days(day) AS (SELECT 1 UNION ALL SELECT day + 1 FROM days WHERE day < 277777)
      SELECT count(*) FROM days
    SQL
  end

  get("/rates") { TCPSocket.new("127.0.0.1", params[:port]).tap { puts "held" }.read }
end

APPLICATIONS = { "/shop" => Shop }

if Gem::Specification.find_all_by_name("grape").any?
  require "grape"
  APPLICATIONS["/"] = Class.new(Grape::API) { resource(:orders) { post(":number/pay") { hold } } }
else
  require "action_controller"
  class OrdersController < ActionController::Metal
    def pay = hold
  end
  APPLICATIONS["/"] = ActionDispatch::Routing::RouteSet.new.tap do |routes|
    routes.draw { post "/orders/:number/pay", to: "orders#pay" }
  end
end
