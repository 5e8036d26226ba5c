-- Tarantool with the handlers of service.lua, on the loopback port that is its argument.
local clock, fiber = require("clock"), require("fiber")
local service = dofile((arg[0]:gsub("served", "service")))(fiber.sleep, clock.monotonic)

for name, handler in pairs(service) do
  _G[name] = function(...)
    local start = clock.monotonic()
    handler(...)
    return ("took=%f;"):format(clock.monotonic() - start)
  end
end

box.cfg({ listen = "127.0.0.1:" .. arg[1], wal_mode = "none", log_level = 1,
          feedback_enabled = false })
box.schema.user.grant("guest", "execute", "universe")
print("ready")
io.stdout:flush()
