-- Stays in a trace that has inlined calls, a metamethod and a builtin, inside a coroutine.
local Point = {}
Point.__index = Point

function Point:length()
  return math.sqrt(self.x * self.x + self.y * self.y)
end

function Point.__lt(a, b)
  return a:length() < b:length()
end

local function step(a, b, i)
  a.x = i % 7
  if a < b then return a:length() + 1 end
  return b:length() - 1
end

local function run(rounds)
  local a, b, sum = setmetatable({ x = 1, y = 2 }, Point), setmetatable({ x = 9, y = 9 }, Point), 0
  for i = 1, rounds do
    sum = sum + step(a, b, i)
  end
  return sum
end

-- For the readers of a heap: a timer as nginx keeps it, C data, weak keys and a large hash table.
debug.getregistry().timers = { coroutine.create(run) }
kept = { require("ffi").new("char[?]", 100), setmetatable({ [Point] = {} }, { __mode = "k" }) }
for i = 1, 300 do kept["key" .. i] = i end

coroutine.wrap(function()
  run(1000)
  print("ready")
  io.stdout:flush()
  run(2 ^ 52)
end)()
