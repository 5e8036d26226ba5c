# Makes one kind of blocking transfer again and again, and counts the short ones.
# Usage: transfers.rb KIND COUNT, or transfers.rb stream
require "io/nonblock"
require "socket"

SIZE = 96 << 10
BLOCK = "x" * SIZE

def blocking(ends) = ends.each { |one| one.nonblock = false }

def small_sockets
  blocking(UNIXSocket.pair).each { |one| one.setsockopt(:SOCKET, :SNDBUF, 8192) }
end

def with_peer(ends)
  far, near = ends
  fork do
    near.close
    loop { yield far }
  rescue EOFError, SystemCallError
    exit!
  end
  far.close
  near
end

def drained(ends) = with_peer(ends) { |far| far.sysread(SIZE, @room ||= +"") }

def transfer_of(kind)
  case kind
  when "syswrite" then drained(blocking(IO.pipe)).then { |io| -> { io.syswrite(BLOCK) } }
  when "send" then drained(small_sockets).then { |io| -> { io.send(BLOCK, 0) } }
  when "sendmsg" then drained(small_sockets).then { |io| -> { io.sendmsg(BLOCK) } }
  when "sysread" then File.open("/dev/urandom").then { |io| -> { io.sysread(SIZE).size } }
  when "recv"
    io = with_peer(small_sockets) { |far| far.write(BLOCK) }
    -> { io.recv(SIZE, Socket::MSG_WAITALL).size }
  end
end

# Each level goes through C, so lspy meets the call at many depths of the native stack.
def descend(depth, transfer) = depth.zero? ? transfer.call : [0].sum { descend(depth - 1, transfer) }

if ARGV[0] == "stream"
  block = (0...SIZE / 4).to_a.pack("V*")
  loop { $stdout.write(block) }
end

transfer = transfer_of(ARGV[0])
count = Integer(ARGV[1])
puts "transfers=#{count} short=#{count.times.count { |round| descend(round % 16, transfer) != SIZE }}"
