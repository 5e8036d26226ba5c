-- Prints its own stack, root first, as "first line:current line", then blocks in a read.
local threads = {}

local function report()
  local lines = {}
  local function list(thread, level)
    while true do
      local info = thread and debug.getinfo(thread, level, "Sl") or not thread and debug.getinfo(level, "Sl")
      if not info then return end
      if info.what == "Lua" or info.what == "main" then
        table.insert(lines, 1, info.linedefined .. ":" .. info.currentline)
      end
      level = level + 1
    end
  end
  list(nil, 3)
  for i = #threads, 1, -1 do list(threads[i], 0) end
  print(table.concat(lines, "\n"))
  print(threads.main)
  print("ready")
  io.stdout:flush()
end

local function park() report() io.read() end

local Box = {}
function Box.__index(_, key)
  park()
  return key
end

function Box.__lt(a)
  return a.missing == nil
end

local function with_varargs(...)
  local box = setmetatable({}, Box)
  table.sort({ box, box }, function(a, b)
    local is_less = a < b
    return is_less
  end)
  return ...
end

-- Long enough for lines to need more than a byte, and more than one absolute mark.
local long = assert((loadstring or load)(
  "local next, n = ... " .. ("n = n + 1\n"):rep(300) .. ("\n"):rep(400) .. "next(1, 2, 3)\n", "=long"))

local function replace()
  long(with_varargs, 0)
end

local function inner()
  string.gsub("x", ".", replace)
end

function exported()
  threads[1] = coroutine.running()
  coroutine.wrap(inner)()
end

local function resumed()
  coroutine.yield()
  local ok, problem = pcall(exported)
  assert(ok, problem)
end

local outer = coroutine.create(resumed)
coroutine.resume(outer)
threads.main = "0:" .. debug.getinfo(1, "l").currentline + 1
assert(coroutine.resume(outer))
