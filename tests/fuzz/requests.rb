# What lspy looks for in Rack and Sidekiq, without the gems.  With a number, it serves that many
# requests; without one, a request and a job wait for ever.
$stdout.sync = true

module Rack
  class Runtime
    def call(env)
      start_time = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      sleep(*env["seconds"])
      start_time
    end
  end
end

module Sidekiq
  class Processor
    def dispatch(job) = sleep
  end
end

if ARGV[0]
  ARGV[0].to_i.times { |n| Rack::Runtime.new.call("REQUEST_METHOD" => "GET", "seconds" => 0.03 * n) }
else
  threads = [Thread.new { Rack::Runtime.new.call("REQUEST_METHOD" => "GET") },
             Thread.new { Sidekiq::Processor.new.dispatch("class" => "MailJob") }]
  Thread.pass until threads.all?(&:stop?)
  puts "ready"
  sleep
end
