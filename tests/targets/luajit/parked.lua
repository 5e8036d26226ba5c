-- Prints its own stack as "source<TAB>line defined<TAB>current line", leaf first, then
-- "ready", and blocks in a read: through the FFI if WAIT is "ffi", else in io.read.
local ffi = require("ffi")
ffi.cdef("long read(int, void *, size_t);")
local threads = {}

local function report()
  local function list(level, getinfo)
    while getinfo(level) do
      local info = getinfo(level)
      if info.what ~= "C" then
        io.write(info.source:sub(2), "\t", info.linedefined, "\t", info.currentline, "\n")
      end
      level = level + 1
    end
  end
  list(4, function(level) local info = debug.getinfo(level, "Sl") return info end)
  for _, thread in ipairs(threads) do
    list(0, function(level) return debug.getinfo(thread, level, "Sl") end)
  end
  io.write("ready\n")
  io.flush()
end

local function wait()
  if os.getenv("WAIT") == "ffi" then
    report(); ffi.C.read(0, ffi.new("char[1]"), 1)
  else
    report(); io.read()
  end
  os.exit(0)
end

local function replace()
  wait()
end

local lazy = setmetatable({}, { __index = function()
  local text = ("x"):gsub(".", replace)
  return text
end })

local function variadic(...)
  local value = lazy[...]
  return value
end

local function inner()
  assert(pcall(variadic, 1, 2, 3))
end

local function outer()
  threads[1] = coroutine.running()
  assert(coroutine.resume(coroutine.create(inner)))
end

-- No coroutine can look at the main thread's stack, so the test looks for this call.
assert(coroutine.resume(coroutine.create(outer)))
