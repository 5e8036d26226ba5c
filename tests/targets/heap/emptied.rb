# Leaves many of its heap's pages empty, the newest ones among them.
$stdout.sync = true
Thread.new { Array.new(150_000) { Object.new }.clear }.join
GC.start
$stdout.write("ready\n")
sleep
