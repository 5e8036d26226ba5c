# Obeys lines of input, and answers each with "done": "title TEXT", "burn SECONDS", "exec PROGRAM..."
$stdout.sync = true

def burn(seconds)
  goal = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + seconds
  nil while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < goal
end

puts "ready"
while (line = $stdin.gets)
  verb, rest = line.chomp.split(" ", 2)
  case verb
  when "title" then $0 = rest
  when "burn" then burn(Float(rest))
  when "exec" then exec(*rest.split)
  end
  puts "done"
end
