-- Tarantool, calling its own procedures over a socket.
local fiber = require "fiber"
box.cfg { listen = "unix/:./socket", wal_mode = "none", log = "log", feedback_enabled = false }
box.schema.user.grant("guest", "super")
jit.off()
stock = {}
function stock.await()
  fiber.sleep(3600)
end

local function spin() local sum = 0 for i = 1, 1e4 do sum = sum + math.sin(i) end return sum end
local function scan() return spin() + 0 end
function monthly_report() return scan() end
function registered() return spin() + 0 end
function stock.count() fiber.sleep(0.001) return spin() + 0 end
function stock.price() fiber.sleep(0.002) return spin() + 0 end
box.schema.func.create("registered")

local client = require("net.box").connect("unix/:./socket")
if os.getenv("MODE") == "waiting" then
  client:call("stock.await", {}, { is_async = true })
  -- These take the place of that call in the input.
  for _ = 1, 10 do client:call("stock.price") end
else
  for _, name in ipairs { "monthly_report", "registered", "stock.count", "stock.price" } do
    fiber.create(function() while true do client:call(name, { "s3cr3t.data" }) end end)
  end
end
print("ready")
io.flush()
