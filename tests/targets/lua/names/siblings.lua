-- Closures of one function, of which only the scene's own ever runs.  Each reports on line 4.
if jit and os.getenv("JIT") == "off" then jit.off() end
local function make(name)
  return function() local x = 0 for i = 1, 100000 do x = x + i % 7 end return x, name end
end

api = {}
local scenes = {}

function scenes.table()
  for _, name in ipairs { "select", "drop", "flushall", "shutdown" } do api[name] = make(name) end
  return function() api.select() end
end

function scenes.array()
  api.drop = make("drop")
  local list = { make("select") }
  return function() list[1]() end
end

-- The sibling is the only closure for as long as it takes lspy to name it.
function scenes.late()
  api.drop = make("drop")
  local start = os.clock()
  local function early() api.drop() end
  while os.clock() < start + 0.1 do early() end
  api.select = make("select")
  return function() api.select() end
end

-- Each closure takes the address of the one before.
function scenes.reuse()
  local function use(name) api[name] = make(name) api[name]() api[name] = nil end
  local function early() use("drop") end
  return function() early() collectgarbage() use("select") collectgarbage() end
end

local step = scenes[arg[1]]()
local finish = os.clock() + (arg[2] or 0.25)
print("ready")
io.flush()
while os.clock() < finish do step() end
