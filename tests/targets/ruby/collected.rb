# Makes, runs and collects code without end.  `work` stands under outer_N > inner_N, with one N.
def work
  i = 0
  i += 1 while i < 20_000
end

puts "ready"
$stdout.flush
100_000.step do |serial|
  made = Class.new
  made.class_eval("def outer_#{serial}; inner_#{serial}; end; def inner_#{serial}; work; end",
                  "code_#{serial}.rb")
  made.new.send("outer_#{serial}")
  GC.start(full_mark: serial % 8 == 0)
end
