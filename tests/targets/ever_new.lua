-- Runs chunk after chunk, each with a long name and twenty functions of its own.
local source = "local function f0() local s = 0 for i = 1, 20000 do s = s + i end return s end\n"
for level = 1, 20 do
  source = source .. ("local function f%d() return f%d() + 1 end\n"):format(level, level - 1)
end
source = source .. "return f20() + 1"

if jit then jit.off() end
print("ready")
io.stdout:flush()
for number = 1, math.huge do
  assert(load(source, "@" .. ("folder/"):rep(20) .. number .. ".lua"))()
end
