# Loaded into a server.  On SIGURG it collects, has Ruby dump its heap, and then stops itself.
require 'objspace'

trap('URG') do
  2.times { GC.start }
  GC.disable
  File.open(ENV.fetch('HEAP_DUMP'), 'w') { |file| ObjectSpace.dump_all(output: file) }
  Process.kill('STOP', Process.pid)
end
