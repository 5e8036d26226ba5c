-- A known call graph of tiny functions, so that many samples land in a call or a return.
local Money = {}
function Money.__add(a, b) return a end

local function leaf(n) return n + 1 end
local function lost(n) return leaf(n) end
local function compare(a, b) return a < b end
local function shout(letter) return letter end
local function fail() error("no") end

local function produce()
  while true do
    coroutine.yield(leaf(1))
  end
end

-- From 5.2, a yield can cut through pcall.
local function guarded()
  if _VERSION == "Lua 5.1" then produce() else pcall(produce) end
end

local next_value = coroutine.wrap(guarded)
local money = setmetatable({}, { __add = Money.__add })

local function round(...)
  lost(1)
  table.sort({ 3, 1, 2 }, compare)
  string.gsub("ab", ".", shout)
  pcall(fail)
  pcall(string.rep, "x", 600)
  next_value()
  return money + money, ...
end

print("ready")
io.stdout:flush()
while true do round(1, 2) end
