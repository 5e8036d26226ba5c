-- As many suspended coroutines as the argument says, beside a cache that is much larger than lspy.
local function wait_for_client(number) coroutine.yield() return number end
clients, cache = {}, {}
for i = 1, tonumber(arg[1]) do
  clients[i] = coroutine.create(wait_for_client)
  coroutine.resume(clients[i], i)
end
for i = 1, 200000 do cache[i] = { ("x"):rep(300) .. i } end
print("ready")
io.stdout:flush()
io.read()
