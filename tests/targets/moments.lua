-- Stops at one moment after another.  At each it prints its name and its own stack, and waits for a line.
collectgarbage("stop")

local function stop(name)
  local places = {}
  for level = 2, math.huge do
    local info = debug.getinfo(level, "Sl")
    if not info then break end
    if info.currentline > 0 then
      places[#places + 1] = info.short_src:match("[^/]*$") .. ":" .. info.currentline
    end
  end
  print(name .. " " .. table.concat(places, " "))
  io.stdout:flush()
  io.read()
end

local function first() stop("first") end
local function sibling() stop("sibling") end

-- Each level is entered from C.
local function descend(levels, action)
  if levels == 0 then
    action()
  else
    string.gsub("x", "x", function() descend(levels - 1, action) end)
  end
end

local function run_chunk(name, line)
  local source = string.rep("\n", line - 1) .. "local stop, name = ... stop(name)"
  assert((loadstring or load)(source, "@" .. name .. ".lua"))(stop, name)
end

descend(10, function()
  first()
  sibling()
  descend(60, function() stop("deep") end)
  run_chunk("doomed", 3)
  collectgarbage()
  run_chunk("heir", 5)
  first()
end)
