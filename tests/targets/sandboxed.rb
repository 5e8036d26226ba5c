# The scenes that sandboxed.lua describes.
$stdout.sync = true

def cpu_time = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def spin(seconds)
  stop = cpu_time + seconds
  Time.now while cpu_time < stop
end

def heavy(seconds) = spin(seconds)
def light(seconds) = spin(seconds)
def wait = $stdin.gets

def report
  caller_locations.each { |place| puts place.lineno }
  puts :ready
end

def inner
  report; $stdin.sysread(1)
end

def park(_)
  inner
end

def split(seconds)
  in_heavy = in_light = 0
  puts :ready
  while in_heavy + in_light < seconds
    start = cpu_time
    heavy(0.12)
    middle = cpu_time
    light(0.04)
    in_heavy += middle - start
    in_light += cpu_time - middle
  end
  puts "heavy=#{in_heavy / (in_heavy + in_light)}"
end

def turns(_)
  working = 0
  puts :ready
  while wait
    start = Time.now
    heavy(0.03)
    working += Time.now - start
  end
  puts "working=#{working}"
end

send(ARGV[0], ARGV[1].to_f)
