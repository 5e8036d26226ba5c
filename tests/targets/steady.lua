-- Stays in one loop under 50 frames.
local function descend(levels)
  if levels > 0 then return descend(levels - 1) + 1 end
  print("ready")
  io.stdout:flush()
  local sum = 0
  while true do sum = sum + 1 end
end

descend(50)
