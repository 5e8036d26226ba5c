-- A server with a large cache.  At every moment 100 requests of 50 ms wait for a database, and 100
-- connections for a client that never speaks.
local ffi = require "ffi"
ffi.cdef "int usleep(int)"

cache = {}
for i = 1, 200000 do cache[i] = { id = i } end
function wait_for_database() coroutine.yield() return 1 end
function wait_for_client() coroutine.yield() return 2 end

local function start(wait)
  local task = { thread = coroutine.create(function() wait() return 0 end) }
  coroutine.resume(task.thread)
  return task
end

connections, requests = {}, {}
for i = 1, 100 do connections[i], requests[i] = start(wait_for_client), start(wait_for_database) end
print("ready")
io.stdout:flush()
while true do
  for i = 1, 100 do
    coroutine.resume(requests[i].thread)
    requests[i] = start(wait_for_database)
    if i % 10 == 0 then ffi.C.usleep(5000) end
  end
end
