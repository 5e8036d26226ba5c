-- Coroutines that traces have suspended.  For each frame it prints what the variables truly are.
-- Those that will not be read again are called "dead".
local function print(line) io.write(line, "\n") end

local function fetch(peer, dead_attempt)
  coroutine.yield()
  return peer
end

local function handle(tenant, number)
  local dead_sum, late = number * 3, number + 0.5
  if dead_sum > 0 then dead_sum = dead_sum + 1 end
  local answer = fetch("peer" .. number, number)
  if answer == "none" then return late end
  return tenant .. number
end

local function count(dead_rounds, step)
  local total = 0
  for dead_round = 1, dead_rounds do
    total = total + step
    coroutine.yield()
  end
end

local function drain(limit)
  local taken, dead_last = 0, 0
  while taken < limit do
    dead_last = taken * 2
    taken = taken + 1
    coroutine.yield()
  end
end

local function visit(dead_list, factor)
  local product = 0
  for dead_index, dead_item in ipairs(dead_list) do
    product = product + dead_item * factor
    coroutine.yield()
  end
end

tasks = {}
for number = 1, 1000 do
  if tasks[1] then coroutine.resume(tasks[1]) end
  tasks[1] = coroutine.create(handle)
  coroutine.resume(tasks[1], "acme", number)
end
print('peer="peer1000"\tdead_attempt=1000')
print('tenant="acme"\tnumber=1000\tdead_sum=3001\tlate=1000.5')

local ones = {}
for index = 1, 2000 do ones[index] = 1 end
for body, first in pairs { [count] = 5000, [drain] = 5000, [visit] = ones } do
  tasks[body] = coroutine.create(body)
  for _ = 1, 1000 do coroutine.resume(tasks[body], first, 3) end
end
print("dead_rounds=5000\tstep=3\ttotal=3000\tdead_round=1000")
print("limit=5000\ttaken=1000\tdead_last=1998")
print("dead_list={1, 1, 1, 1, 1, 1, 1, 1, ...}\tfactor=3\tproduct=3000\tdead_index=1000\tdead_item=1")
print("ready")
io.flush()
io.read()
