-- Waits under frames with many kinds of locals.  For each frame, innermost first, it prints its
-- variables as Lua itself lists them: name=value, and only the type of a table.
local function describe(value)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) == "number" or type(value) == "boolean" or value == nil then return tostring(value) end
  return type(value)
end

local function list_callers()
  for level = 3, math.huge do
    local info = debug.getinfo(level, "S")
    if not info then break end
    if info.what == "Lua" then
      local found = {}
      for index = 1, math.huge do
        local name, value = debug.getlocal(level, index)
        if not name then break end
        if name:sub(1, 1) ~= "(" then found[#found + 1] = name .. "=" .. describe(value) end
      end
      io.write(table.concat(found, "\t"), "\n")
    end
  end
end

local function wait()
  list_callers()
  io.write("ready\n")
  io.flush()
  io.read()
end

local function containers()
  local list, record, empty = { 10, "b", true }, { name = "x" }, {}
  local nested, keyed = { { 1 } }, { [2.5] = false }
  local long, crowded = ("y"):rep(1001), {}
  local hostile = "\27[2J\0\255\"\\"
  for index = 1, 100 do crowded[index] = index end
  crowded.self = crowded
  wait()
end

local Account = {}
function Account:deposit(amount, note, ...)
  local extra = select("#", ...)
  local amount = amount * 2
  do local gone = "out of scope" end
  for step = 7, 7 do
    string.gsub("x", "x", function(match)
      local routine, handle = coroutine.create(wait), io.stdout
      containers()
    end)
  end
  local later = "not yet in scope"
end

local function outermost(whole, fraction, truth, absent)
  local negative, large, text, action = -3, 2 ^ 40, "plain", print
  assert(pcall(Account.deposit, Account, 21, false, "vararg"))
end

outermost(42, 0.1, true)
