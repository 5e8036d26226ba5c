-- Makes, runs and collects code without end.  `work` stands under outer_N > inner_N, with one N.
local function work() local x = 0 for i = 1, 3000 do x = x + i % 7 end return x end
local function wrap(callee, name)
  local source = "local callee = ... return function() return callee() + 1 end"
  return (loadstring or load)(source, name)(callee)
end

print("ready")
io.stdout:flush()
for serial = 100000, 1e15 do
  wrap(wrap(work, "=inner_" .. serial), "=outer_" .. serial)()
  collectgarbage()
end
