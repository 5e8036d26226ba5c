-- Tarantool fibers.  With BUSY set, two take turns, each in a function of its own name.  Otherwise
-- some wait in different ways, and the program prints what fiber.info() says of all fibers.
local fiber = require("fiber")

local function spin()
  local text = ""
  for i = 1, 2000 do text = tostring(i) end
  return text
end

local function billing() while true do spin() fiber.yield() end end
local function mailing() while true do coroutine.wrap(spin)() fiber.yield() end end

local function nap() fiber.sleep(600) end
local function receive() fiber.channel():get() end
local function nest() coroutine.wrap(function() nap() end)() end
local function sort() table.sort({ 1, 2 }, function() receive() end) end

local function start(name, work)
  fiber.new(function() work() end):name(name)
end

if os.getenv("BUSY") then
  start("billing", billing)
  start("mailing", mailing)
else
  for copy = 1, 20 do
    start("nap " .. copy, nap)
    start("receive " .. copy, receive)
    start("sort " .. copy, sort)
    start("ended " .. copy, spin)
  end
  start("nested", nest)
  start(("long"):rep(20), nap)
  fiber.sleep(0.01)
  for id, info in pairs(fiber.info()) do
    local lines = {}
    for _, frame in ipairs(info.backtrace) do
      lines[#lines + 1] = frame.L and frame.L:match("workers.lua.*[: ](%d+)$")
    end
    if id ~= fiber.id() then print(info.name .. ":" .. table.concat(lines, " ")) end
  end
end
print("ready")
io.stdout:flush()
fiber.sleep(600)
