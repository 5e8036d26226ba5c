-- Spins for ever in one function, three times as long on its first loop as on its second.
local function spin(x)
  for i = 1, 300000 do x = (x * 3 + i) % 1009 end
  for i = 1, 100000 do x = (x * 3 + i) % 1009 end
  return x
end

print("ready")
io.stdout:flush()
local x = 0
while true do
  x = spin(x) + 1
end
