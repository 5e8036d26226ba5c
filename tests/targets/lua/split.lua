-- Spends about 75% of its time in heavy() and 25% in light(), and prints the true shares.
local rounds = 20000

local function heavy(sum)
  for i = 1, 3 * rounds do
    sum = (sum + i * 3 + i * 5 + i * 7) % 1000003
  end
  return sum
end
local function light(sum)
  for i = 1, rounds do
    sum = (sum + i * 3 + i * 5 + i * 7) % 1000003
  end
  return sum
end

-- The same split between lines 21 and 24 of one function.
local function both(sum)
  local start = os.clock()
  for i = 1, 3 * rounds do
    sum = (sum + i * 3 + i * 5 + i * 7) % 1000003 end
  local middle = os.clock()
  for i = 1, rounds do
    sum = (sum + i * 3 + i * 5 + i * 7) % 1000003 end
  return middle - start, os.clock() - middle
end

local in_heavy, in_light, in_first, in_second = 0, 0, 0, 0
print("ready")
io.stdout:flush()
while os.clock() < (tonumber(arg[1]) or math.huge) do
  local start = os.clock()
  heavy(0)
  local middle = os.clock()
  light(0)
  in_heavy, in_light = in_heavy + middle - start, in_light + os.clock() - middle
  local first, second = both(0)
  in_first, in_second = in_first + first, in_second + second
  -- On a busy machine a sample stands for a whole time slice, so a turn must be much longer.
  if second < 0.03 then rounds = 3 * rounds end
end
print(in_heavy / (in_heavy + in_light), in_first / (in_first + in_second))
