-- Nothing but interpreted calls and returns, for ever.
if jit then jit.off() end

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

print("ready")
io.stdout:flush()
while true do fib(20) end
