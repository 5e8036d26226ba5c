-- Goes through C and back 30 times, then blocks in an FFI call two functions deep in a trace.
-- Its result is not used, so no snapshot is taken in either of them.
local ffi = require("ffi")
ffi.cdef("long read(int, void *, size_t); long write(int, const void *, size_t);")
local C, byte, LAST = ffi.C, ffi.new("char[1]"), 1000

local function receive(size)
  C.read(0, byte, size)
end

local function wait(size)
  receive(size)
end

-- Reads and writes of no bytes return at once, so all rounds take the same path.
local function poll()
  for round = 1, LAST + 1 do
    local last = math.floor(round / LAST)
    C.write(1, "ready\n", 6 * last)
    wait(last)
  end
  os.exit(0)
end

local levels = 0
local function descend()
  levels = levels + 1
  if levels > 30 then poll() else string.gsub("x", ".", descend) end
end

descend()
