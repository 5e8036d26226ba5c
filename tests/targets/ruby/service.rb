# Handlers whose times are known.  Each takes two words.
$stdout.sync = true

module Service
  def self.now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def self.timed
    start = now
    yield
    "took=#{now - start};"
  end

  def self.work(usual, extra)
    sleep(usual.to_f) # usual
    sleep(extra.to_f) if extra.to_f > 0 # planted
  end

  def self.hold(gate, _)
    sleep(0.005) until File.exist?(gate)
    File.delete(gate)
  end

  def self.quick(_, _) = nil

  def self.spin(seconds, _)
    finish = now + seconds.to_f
    nil while now < finish # spin
  end
end
