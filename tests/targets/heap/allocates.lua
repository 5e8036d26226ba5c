-- `greedy` makes 80% of the garbage in 25% of the time, in turns of 5 ms.
local TURN = 0.005
local holder = { live = {} }
for i = 1, 50000 do holder.live[i] = { i } end

local function compute(rounds)
  local sum = 0
  for i = 1, rounds do sum = (sum + i * i) % 1009 end
  return sum
end

local function greedy(count)
  for i = 1, count do holder[1] = { i, i, i, i } end
end

local function modest(count, rounds)
  for i = 1, count do holder[1] = { i, i, i, (compute(rounds)) } end
end

local function seconds_for(callee, ...)
  local start = os.clock()
  callee(...)
  return os.clock() - start
end

local count, rounds = 4000, 10
-- A test that asks for no share sets ROUGHLY, and is spared most of the calibration.
for _ = 1, os.getenv("ROUGHLY") and 4 or 40 do
  count = math.ceil(count * (TURN / seconds_for(greedy, count)) ^ 0.3 / 4) * 4
  rounds = math.ceil(rounds * (3 * TURN / seconds_for(modest, count / 4, rounds)) ^ 0.3)
end
io.write("ready\n")
io.flush()
while true do
  greedy(count)
  modest(count / 4, rounds)
end
