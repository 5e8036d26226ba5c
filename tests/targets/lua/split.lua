-- Does three quarters of some work in heavy(), and a quarter in light().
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

-- The same split between lines 21 and 23 of one function, which calls nothing.
local function both(sum)
  sum = sum + 1
  for i = 1, 3 * rounds do
    sum = (sum + i * 3 + i * 5 + i * 7) % 1000003 end
  for i = 1, rounds do
    sum = (sum + i * 3 + i * 5 + i * 7) % 1000003 end
  return sum
end

print("ready")
io.stdout:flush()
while true do both(light(heavy(0))) end
