-- Functions that are named in every way there is.  Each spins for a while.
if os.getenv("JIT") == "off" then jit.off() end
local sink

local function spin()
  local x = 0
  for i = 1, 50000 do x = x + i % 7 end
  sink = x
end

package.loaded["app.router"] = assert(loadstring([[
  local spin, M = ..., {}
  local function private() spin() end
  function M.match() private() end
  return M
]], "@app/router.lua"))(spin)
local alias = require("app.router").match

function global_function() spin() end

local Cat, Dog = {}, {}
Cat.__index, Dog.__index = Cat, Dog
function Cat:call() spin() end
function Dog:call() spin() end
local pets = { setmetatable({}, Cat), setmetatable({}, Dog) }

local callable = setmetatable({}, { __call = function() spin() end })

local function destination() spin() end
local function forwarder() return destination() end

local function protected() spin() end

local function apply(parameter) parameter() end

local stripped = assert(loadstring(string.dump(assert(loadstring([[
  local spin = ...
  return { function() spin(1) end, function() spin(2) end }
]])), true), "=stripped"))(spin)

local finish = os.clock() + tonumber(os.getenv("SECONDS_EACH") or 0.3)
while os.clock() < finish do
  alias()
  global_function()
  pets[1]:call()
  pets[2]:call()
  callable()
  forwarder()
  pcall(protected)
  apply(function() spin() end)
  stripped[1]()
  stripped[2]()
  sink = ("x"):rep(20000):gsub("x", "y")
end
