-- Hot loops that LuaJIT compiles, and others that it cannot, each for a reason of its own.
-- Until "ready" it prints what `luajit -jv` would: "EVENT FUNCTION LINE DETAIL".
local util = require("jit.util")
local ffi = require("ffi")
local work, names = {}, {}

function work.sums(n)
  local sum = 0
  for i = 1, 40 * n do sum = sum + i % 7 end
  return sum
end

function work.fields(n)
  local point = { x = 1, y = 2 }
  for i = 1, 40 * n do point.x = (point.x + point.y * i) % 1000 end
  return point.x
end

function work.closures(n)
  local last
  for i = 1, n do
    last = function() return i end
  end
  return last
end

function work.closures_in_while(n)
  local last
  while n > 0 do
    last = function() return 1 end
    n = n - 1
  end
  return last
end

function work.substitutes(n)
  local length = 0
  for i = 1, n / 4 do
    local changed = string.gsub("a quick brown fox", "%w+", "x")
    length = length + #changed + i % 3
  end
  return length
end

function work.matches(n)
  local length = 0
  for i = 1, n / 2 do
    local word = string.match("a quick brown fox", "(%a+)$")
    length = length + #word + i % 3
  end
  return length
end

function work.sorts(n)
  local sum = 0
  for i = 1, n / 8 do
    local list = { 5, i % 9, 3, 8, 1, 9, 2, 7 }
    table.sort(list)
    sum = sum + list[1] + i % 3
  end
  return sum
end

function work.switched_off(n)
  local sum = 0
  for i = 1, 10 * n do sum = sum + i % 7 end
  return sum
end
jit.off(work.switched_off)

ffi.cdef("typedef struct { int quot, rem; } div_t; div_t div(int, int);")
function work.returns_struct(n)
  local sum = 0
  for i = 1, n / 2 do
    sum = sum + ffi.C.div(i, 7).rem
  end
  return sum
end

local lines = { "return function(n) local t = {} for i = 1, n / 25 do" }
for k = 1, 900 do lines[#lines + 1] = "if i == -" .. k .. " then t[1] = 1 end t[2] = i" end
work.long = loadstring(table.concat(lines, " ") .. " end end", "@long.lua")()

for name, callee in pairs(work) do names[callee] = name end

local events, started = {}, nil
local function note(event, callee, pc, detail)
  if names[callee] then
    local line = util.funcinfo(callee, pc).currentline
    events[table.concat({ event, names[callee], line, tostring(detail) }, " ")] = true
  end
end

local function watch(event, trace, callee, pc, reason, detail)
  if event == "start" then
    started = { callee, pc, is_root = not reason }
  elseif event == "abort" and started.is_root then
    note("abort", started[1], started[2], tostring(reason) .. "/" .. (tonumber(detail) or 0))
  elseif event == "stop" and started.is_root then
    note(util.traceinfo(trace).linktype, started[1], started[2], "-")
  end
end

-- These have nothing to give up on, so they need not run long while the others do that.
local settled = { [work.sums] = 100, [work.fields] = 100, [work.switched_off] = 100 }

local function round(lengths)
  for _, callee in pairs(work) do callee(lengths[callee] or 4000) end
end
jit.off(round)

jit.attach(watch, "trace")
for _ = 1, 400 do round(settled) end
-- Its few rounds would otherwise go on failing when nobody watches.
for _ = 1, 6000 do work.long(1000) end
jit.attach(watch)
for event in pairs(events) do io.write(event, "\n") end
io.write("ready\n")
io.flush()
local usual = {}
while true do round(usual) end
