-- Two Tarantool fibers that take turns.
local fiber = require("fiber")

local function spin()
  local x = 0
  for i = 1, 200000 do x = x + i % 7 end
  return x
end

local function first()
  while true do spin() fiber.yield() end
end

local function second()
  while true do spin() fiber.yield() end
end

fiber.create(first)
fiber.create(second)
fiber.sleep(tonumber(os.getenv("SECONDS_EACH")))
os.exit(0)
