-- Sits under FRAMES Lua frames and answers commands, a line each:
--   pause SECONDS STOPS   spins on the clock; prints the median of its STOPS longest gaps,
--                         and the longest, in microseconds
--   work SECONDS [jp]     prints how many requests it handles in a second
-- Usage: luajit target.lua FRAMES, or lua target.lua FRAMES CLOCK-LIBRARY
local now_us
if jit then
  local ffi = require("ffi")
  ffi.cdef("struct timespec { long sec, nsec; }; int clock_gettime(int, struct timespec *);")
  local time = ffi.new("struct timespec")
  function now_us()
    ffi.C.clock_gettime(1, time)
    return tonumber(time.sec) * 1e6 + tonumber(time.nsec) / 1e3
  end
else
  now_us = assert(package.loadlib(arg[2], "now_us"))
end

package.path = arg[0]:gsub("target.lua$", "?.lua;") .. package.path
local shop = require("shop")
local commands = {}

function commands.pause(seconds, stops)
  local gaps, last = {}, now_us()
  local finish = last + seconds * 1e6
  while last < finish do
    local now = now_us()
    if now - last > 2 then gaps[#gaps + 1] = now - last end
    last = now
  end
  table.sort(gaps, function(a, b) return a > b end)
  print(gaps[math.floor(stops / 2) + 1] or 0, gaps[1] or 0)
end

function commands.work(seconds, profiler)
  if profiler == "jp" then
    require("jit.p").start("i10", "/dev/null")
    -- Starting it throws all compiled code away.
    for request = 1, 2000 do shop.receipt(request) end
  end
  local start, requests = now_us(), 0
  repeat
    requests = requests + 1
    shop.receipt(requests)
  until now_us() > start + seconds * 1e6
  print(requests / (now_us() - start) * 1e6)
  if profiler == "jp" then
    require("jit.p").stop()
    jit.flush()
    for request = 1, 2000 do shop.receipt(request) end
  end
end

local function descend(levels)
  if levels > 3 then return descend(levels - 1) + 1 end
  io.stdout:setvbuf("line")
  print("ready")
  for line in io.lines() do
    local name, seconds, more = line:match("(%S+) (%S+) ?(.*)")
    commands[name](tonumber(seconds), tonumber(more) or more)
  end
  return 0
end

descend(tonumber(arg[1]) + 1)
