# An application for Sidekiq.  Each job works in a method of its own class, and queues the next.
require "active_job"
require "sidekiq"

ActiveJob::Base.queue_adapter = :sidekiq
ActiveJob::Base.logger = Sidekiq.logger = Logger.new(nil)
$stdout.sync = true

def digest(text) = 2000.times { text = text.succ }

class ThumbnailJob
  include Sidekiq::Worker

  def perform(text)
    digest(text)
    self.class.perform_async(text)
  end
end

module Billing
  class InvoiceJob
    include Sidekiq::Worker

    def perform(text)
      digest(text)
      self.class.perform_async(text)
    end
  end
end

class MailJob < ActiveJob::Base
  def perform(text)
    digest(text)
    puts "ready" unless $has_run
    $has_run = true
    self.class.perform_later(text)
  end
end

ThumbnailJob.perform_async("s3cr3t")
Billing::InvoiceJob.perform_async("s3cr3t")
MailJob.perform_later("s3cr3t")
