-- Replaces its coroutines, tables and lists all the time, so that a reader meets freed ones.
local function descend(depth)
  if depth == 0 then return coroutine.yield() or 0 end
  return 1 + descend(depth - 1)
end

requests, cache = {}, {}
for round = 1, math.huge do
  for i = 1, 100 do
    local request = coroutine.create(descend)
    coroutine.resume(request, math.random(200))
    requests[(round * 100 + i) % 1000] = request
  end

  local rows = {}
  for i = 1, math.random(10000) do rows[i % 2 == 0 and i or "k" .. i] = { i } end
  cache[round % 10] = rows
  if round % 5 == 0 then collectgarbage() end
  if round == 20 then io.write("ready\n") io.flush() end
end
