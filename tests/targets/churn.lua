-- Deep recursion, new code, coroutines and flushes, with a result that must not change.
local function depth(levels)
  return levels == 0 and 0 or 1 + depth(levels - 1)
end

local total = 0
-- LuaJIT needs more rounds to outlive the start of a slow lspy.
for round = 1, jit and 4000 or 300 do
  local sum = assert((loadstring or load)(("local s = 0 for i = 1, 2e4 do s = s + i %% %d end return s"):format(round)))
  total = total + sum() + coroutine.wrap(function() return depth(3000) + 0 end)()
  pcall(error, { round })
  collectgarbage()
  if jit and round % 20 == 0 then jit.flush() end
end
print(total)
