-- Stores functions under a secret, its argument, in every kind of place.
local secret = arg[1]
local function spin() local x = 0 for i = 1, 30000 do x = x + i % 7 end return x end

sessions = {}
local function connect(token)
  local session = {}
  function session.on_data() spin() end
  sessions[token] = session
end
connect(secret .. "_one")
connect(secret .. "_two")

local module = { [secret] = function() spin() end }
package.loaded.app = module
_G[secret] = function() spin() end
hosts = { [secret .. "@example.org"] = { route = function() spin() end } }
generators = { [secret] = coroutine.wrap(function() while true do spin() coroutine.yield() end end) }

local finish = os.clock() + 0.3
while os.clock() < finish do
  sessions[secret .. "_two"].on_data()
  module[secret]()
  _G[secret]()
  hosts[secret .. "@example.org"].route()
  generators[secret]()
end
