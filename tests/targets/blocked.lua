-- Blocks in a read inside a comparison that table.sort calls from C.
local function compare(a, b)
  print("ready")
  io.stdout:flush()
  io.read()
  return a < b
end

local function rank(list)
  table.sort(list, compare)
  return list
end

rank({ 2, 1 })
