# Async tasks that wait in different ways.  It prints each one's lines as its fiber gives them.
require "async"
require "async/queue"

def nap = sleep(600)
def receive = Async::Queue.new.dequeue
def read = IO.pipe.then { |reader, writer| [reader.read(1), writer] }

Async do |parent|
  tasks = (%i[nap receive read] * 10).map { |wait| parent.async { send(wait) } }
  parent.async { :finished }
  tasks.each do |task|
    places = task.fiber.backtrace_locations.select { |place| place.path == __FILE__ }
    puts places.map(&:lineno).join(" ")
  end
  puts "ready"
  $stdout.flush
end
