# Loaded into Redmine.  While the file $PAUSE_ORDER exists, the next request that loads a record
# from the database does there what target.rb's "pause" does, and writes the answer to $PAUSE_ANSWER.
require_relative "pause"

hook = TracePoint.new(:end) do |point|
  next unless point.self.name == "Issue"

  hook.disable
  point.self.after_find do
    next unless File.exist?(ENV["PAUSE_ORDER"])

    seconds, stops = File.read(ENV["PAUSE_ORDER"]).split
    File.delete(ENV["PAUSE_ORDER"])
    File.write(ENV["PAUSE_ANSWER"], "#{pause(Float(seconds), Integer(stops))}\n")
  end
end
hook.enable
