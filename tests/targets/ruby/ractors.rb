# One ractor computes and one sleeps, as does a thread of the main ractor.
$stdout.sync = true
$VERBOSE = nil

module Jobs
  def self.compute
    i = 0
    i += 1 while true
  end

  def self.rest
    sleep
  end

  def self.doze
    sleep
  end
end

Ractor.new { Jobs.rest }
Ractor.new { Jobs.compute }
thread = Thread.new { Jobs.doze }
thread.name = 'dozing'
Thread.pass until thread.status == 'sleep'
puts 'ready'
$stdin.read
