# Sidekiq with the handlers of service.rb.  Each line of input queues a job, which prints its time.
# With INLINE, it is Active Job alone that performs them.
require "active_job"
require_relative "service"

ActiveJob::Base.logger = Logger.new(nil)

class ReportJob < ActiveJob::Base
  def perform(handler, *words)
    puts Service.timed { Service.public_send(handler, *words) }
  end
end

if ENV["INLINE"]
  ActiveJob::Base.queue_adapter = :async
else
  ActiveJob::Base.queue_adapter = :sidekiq
  Sidekiq.logger = Logger.new(nil)
end
reader = Thread.new { $stdin.each_line { |line| ReportJob.perform_later(*line.split) } }
puts "ready"
reader.join if ENV["INLINE"]
