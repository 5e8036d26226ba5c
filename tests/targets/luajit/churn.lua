-- Compiles 800 traces from fresh chunks, flushes and collects them, and starts again, so that
-- addresses and trace numbers are reused.  In chunk N, only caller_N calls callee_N.
local template = [[
local function callee_N(i)
  if i % 3 == 0 then return i * N end
  return i + N
end
local function caller_N()
  local x = 0
  for i = 1, 30000 do x = x + callee_N(i) end
  return x
end
caller_N()
]]

jit.opt.start("maxtrace=4000", "maxmcode=8192")
print("ready")
io.stdout:flush()
local serial = 100000
while true do
  for _ = 1, 800 do
    serial = serial + 1
    assert(loadstring(template:gsub("N", serial), "=chunk_" .. serial))()
  end
  jit.flush()
  collectgarbage()
end
