-- Repeats exactly the same work, which can fall into step with the cycle of LuaJIT's collector.
-- `greedy` makes 80% of the garbage.  The argument is how many tables it makes in a turn.
local holder = { live = {} }
for i = 1, 50000 do holder.live[i] = { i } end

local function compute()
  local sum = 0
  for i = 1, 60 do sum = (sum + i * i) % 1009 end
  return sum
end

local function greedy(count)
  for i = 1, count do holder[1] = { i, i, i, i } end
end

local function modest(count)
  for i = 1, count do holder[1] = { i, i, i, (compute()) } end
end

local count = tonumber(arg[1])
io.write("ready\n")
io.flush()
while true do
  greedy(count)
  modest(count / 4)
end
