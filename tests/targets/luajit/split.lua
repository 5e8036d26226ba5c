-- Spends about 75% of its time in heavy() and 25% in light(), and prints the true share.
if os.getenv("JIT") == "off" then jit.off() end

local function heavy()
  local x = 0
  for i = 1, 24e6 do x = x + i % 7 end
  return x
end

local function light()
  local x = 0
  for i = 1, 8e6 do x = x + i % 7 end
  return x
end

-- The turns are long, because a busy kernel preempts a thread when it asks for its CPU time,
-- and samples that come while it waits all find it there.
local in_heavy, in_light = 0, 0
while in_heavy + in_light < tonumber(os.getenv("SECONDS_EACH") or 1) do
  local start = os.clock()
  heavy()
  local middle = os.clock()
  light()
  in_heavy, in_light = in_heavy + middle - start, in_light + os.clock() - middle
end
print(in_heavy / (in_heavy + in_light))
