# Gives Redmine two faults of known size.  Load it with RUBYOPT.
module Fault
  def self.burn(seconds)
    finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
    while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
      count = 0
      count += 1 while count < 10_000
    end
  end

  # Every request is slower while the file that SLOW_FLAG names exists.
  def dispatch(...)
    Fault.burn(0.05) if File.exist?(ENV["SLOW_FLAG"])
    super
  end
end

Fault.burn(1)

TracePoint.trace(:end) do |point|
  next unless Module.instance_method(:name).bind_call(point.self) == "ApplicationController"

  point.self.prepend(Fault)
  point.disable
end
