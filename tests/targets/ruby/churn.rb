# Defines, runs and drops one numbered class after another, so that addresses are reused.
require 'sandwich'
require_relative 'generations'
$stdout.sync = true

def generation(number)
  eval "class Job#{number}\n  def run#{number}\n    work(0.01)\n  end\nend", TOPLEVEL_BINDING, "job#{number}.rb"
  Object.const_get("Job#{number}").new.send("run#{number}")
  Object.send(:remove_const, "Job#{number}")
end

puts 'ready'
1000.step do |number|
  $job_number = number
  generation(number)
  GC.respond_to?(:compact) && RUBY_VERSION >= '3' && number % 4 == 0 ? GC.compact : GC.start
  Sandwich.allocate if number % 4 == 2
end
