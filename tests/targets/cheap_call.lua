-- Works for so many seconds, with a look at the CPU clock between short pieces, and prints the
-- share of the time that those looks took.
local LOOKS_TIMED = 5000

local function work()
  local sum = 0
  for i = 1, 1e5 do sum = sum + i % 7 end
  return sum
end

local start = os.clock()
for _ = 1, LOOKS_TIMED do os.clock() end
local per_look = (os.clock() - start) / LOOKS_TIMED

local looks, stop = LOOKS_TIMED, os.clock() + arg[1]
while os.clock() < stop do
  work()
  looks = looks + 1
end
print(looks * per_look / os.clock())
