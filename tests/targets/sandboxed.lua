-- Scenes for any Lua; sandboxed.rb has the same ones.
--   split SECONDS   3 parts heavy() to 1 part light(), with many looks at the clock
--   park            prints the current line of each of its frames, leaf first, and blocks
--   turns           heavy() for each line of input, which it awaits in wait()
io.stdout:setvbuf("line")

local function heavy(seconds)
  local stop = os.clock() + seconds
  while os.clock() < stop do os.time() end
  return stop
end

local function light(seconds)
  local stop = os.clock() + seconds
  while os.clock() < stop do os.time() end
  return stop
end

local function wait()
  local line = io.read()
  return line
end

local function report()
  for level = 2, math.huge do
    local info = debug.getinfo(level, "Sl")
    if not info then break end
    if info.what ~= "C" then print(info.currentline) end
  end
  print("ready")
end

local scenes = {}

function scenes.park()
  pcall(function()
    table.sort({ 1, 2 }, function()
      report(); io.read()
    end)
  end)
end

function scenes.split(seconds)
  local in_heavy, in_light = 0, 0
  print("ready")
  while in_heavy + in_light < seconds do
    local start = os.clock()
    heavy(0.12)
    local middle = os.clock()
    light(0.04)
    in_heavy, in_light = in_heavy + middle - start, in_light + os.clock() - middle
  end
  print("heavy=" .. in_heavy / (in_heavy + in_light))
end

-- Lua has no finer clock of wall time.
local function uptime()
  local file = assert(io.open("/proc/uptime"))
  local seconds = file:read("*n")
  file:close()
  return seconds
end

function scenes.turns()
  local working = 0
  print("ready")
  while wait() do
    local start = uptime()
    heavy(0.03)
    working = working + uptime() - start
  end
  print("working=" .. working)
end

scenes[arg[1]](tonumber(arg[2]))
