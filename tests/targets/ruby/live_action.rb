# An action that streams, and so runs on a thread of its own.
require "action_controller"

class FeedsController < ActionController::Base
  include ActionController::Live

  def show
    puts "ready"
    $stdout.flush
    loop { 1000.times { |n| n.to_s } }
  end
end

FeedsController.action(:show).call(Rack::MockRequest.env_for("/"))
