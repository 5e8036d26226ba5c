-- Two functions are loaded from one text.  Only the first is kept under a name.
local TEXT = "return function(n) local x = 0 for i = 1, n do x = x + i % 7 end return x end"
if jit then jit.off() end

local function make()
  local left = TEXT
  local function read() local piece = left left = nil return piece end
  return load(arg[1] == "reader" and read or TEXT)()
end

rules = { cheap = make() }
local list = { [300] = make() }

local function call_named() rules.cheap(1e5) end
local function call_nameless() list[300](1e5) end

print("ready")
io.flush()
while true do call_named() call_nameless() end
