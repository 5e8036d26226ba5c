# The Ruby twin of moments.lua.  Its lines leave out C methods, which Ruby gives their caller's place.
$stdout.sync = true
GC.disable

def stop(name)
  places = caller_locations(1).reject { |place| place.label.match?(/(each|eval)\z/) }
  puts [name, *places.map { |place| "#{File.basename(place.path)}:#{place.lineno}" }].join(' ')
  $stdin.gets
end

def first = stop('first')
def sibling = stop('sibling')

def descend(levels, &action)
  levels.zero? ? action.call : (1..1).each { descend(levels - 1, &action) }
end

def run_chunk(name, line)
  eval("-> { stop('#{name}') }", TOPLEVEL_BINDING, "#{name}.rb", line).call
end

descend(10) do
  first
  sibling
  descend(60) { stop('deep') }
  run_chunk('doomed', 3)
  GC.start
  run_chunk('heir', 5)
  first
end
