# A Sidekiq job that makes much garbage, and keeps one receipt each time.
require "sidekiq"

Sidekiq.logger.level = Logger::WARN
Receipt = Struct.new(*Array.new(200) { |i| :"field#{i}" })

class BillingJob
  include Sidekiq::Worker
  RECEIPTS = []

  def perform(number)
    Array.new(200) { |i| "line #{i}" }.join
    5.times { RECEIPTS << Receipt.new(number) }
    puts "ready" if number == 500
    puts "grown" if number == 4000
    $stdout.flush
    self.class.perform_async(number + 1)
  end
end

BillingJob.perform_async(0)
