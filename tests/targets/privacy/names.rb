# Data in a title, in a thread's name, and in names that are made at run time.
token, mail = ENV.values_at("TOKEN", "MAIL")
$0 = "mailer: sending to #{mail}"

def work = 10_000.times { |n| n.to_s }

Job = Class.new do
  define_method("notify_#{mail}") { work }
  class_eval "def check_#{token}; work; end"
  def iso8601 = work
end

Thread.new do
  Thread.current.name = "worker-7 order 90817263 for #{mail}"
  puts "ready"
  $stdout.flush
  loop do
    Job.new.send("notify_#{mail}")
    Job.new.send("check_#{token}")
    Job.new.iso8601
    eval("work", binding, "template of #{mail}")
  end
end.join
