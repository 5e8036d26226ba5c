-- Suspends coroutines in many ways and places, prints the stack of each as Lua lists it, and waits.
-- Those that are finished, unstarted or collected are not printed.
local waiting = setmetatable({}, { __mode = "k" })

local function pause(...)
  waiting[coroutine.running()] = true
  coroutine.yield(...)
  return true
end

local function descend(levels)
  if levels > 0 then descend(levels - 1) else pause(levels, "results") end
  return levels
end

local function start(body, ...)
  local thread = coroutine.create(body)
  assert(coroutine.resume(thread, ...))
  return thread
end

local function abandoned() pause() return true end
local held = {}
for round = 1, 200 do held[round] = { start(abandoned), { round } } end
for round = 1, 200 do held[round][1] = nil end

-- Each is held in another way.
local on_the_stack = start(descend, 1)
in_a_global = start(descend, 2)
held.as_a_key = { [start(descend, 3)] = true }
held.in_a_metatable = setmetatable({}, { start(descend, 4) })
held.wrapped = coroutine.wrap(descend)
held.wrapped(5)
held.by_another = start(function()
  local inner = start(descend, 6)
  pause()
  return inner
end)
do
  local upvalue = start(descend, 7)
  function held.by_a_closure() return upvalue end
end
debug.getregistry().in_the_registry = start(descend, 8)
held.by_userdata = io.tmpfile()
;(debug.setuservalue or debug.setfenv)(held.by_userdata, { start(descend, 9) })
held.deep = start(descend, 150)
held.varargs = start(function(...) pause(...) return ... end, 1, 2, 3)
for copy = 1, tonumber(os.getenv("COPIES") or 20) do held[-copy] = start(descend, 0) end

if jit or _VERSION ~= "Lua 5.1" then
  held.protected = start(function() return not pcall(descend, 1) end)
  held.in_a_metamethod = start(function()
    return setmetatable({}, { __index = function() pause() return 1 end }).field + 1
  end)
end

-- LuaJIT compiles this loop, and the yield then returns into a trace.
held.hot = start(function()
  local sum = 0
  for step = 1, math.huge do sum = sum + step coroutine.yield() end
end)
for _ = 1, 1000 do coroutine.resume(held.hot) end
waiting[held.hot] = true

held.unstarted = coroutine.create(descend)
held.finished = start(function() end)
held.failed = coroutine.create(function() error("on purpose") end)
coroutine.resume(held.failed)
collectgarbage()
collectgarbage()

for thread in pairs(waiting) do
  local places = {}
  for level = 0, math.huge do
    local info = debug.getinfo(thread, level, "Sl")
    if not info then break end
    if info.what ~= "tail" then places[#places + 1] = info.what == "C" and "C" or info.currentline end
  end
  io.write(table.concat(places, " "), "\n")
end
io.write("ready\n")
io.flush()
io.read()
return on_the_stack and nil
