-- Plants holders of every kind, prints what each has added to the VM's total, leaves some garbage,
-- and waits.  Each line of input makes the cache grow.
local store, tables = require("app.store"), require("app.tables")
local scale = tonumber(os.getenv("SCALE") or 1)
local has_ffi, ffi = pcall(require, "ffi")
local serial = 0
if jit then jit.off() end

local function say(name, size) io.write(string.format("%s\t%d\n", name, math.floor(size))) end

local function total()
  for _ = 1, 3 do collectgarbage() end
  return collectgarbage("count") * 1024
end

local function text(size)
  serial = serial + 1
  return ("x"):rep(size) .. serial
end

-- The VM's table of strings grows in steps, and is no part of a holder.  So it grows first.
local ballast = {}
for i = 1, 70000 * scale do ballast[i] = "b" .. i end

local function plant(path, count, add)
  local before = total()
  for i = 1, count * scale do add(i) end
  say(path, total() - before)
end

plant("app.store.cache", 5000, function() store.cache["s3cr3t" .. text(1)] = text(300) end)
plant("app.store.users", 4000, function(i)
  store.users[i] = { name = text(20), scores = { i, i, i, i, i }, [text(3)] = true }
end)
plant("seen", 3000, function() store.remember(text(500)) end)
plant("app.tables.zones", 200, function(i) tables.zones["s3cr3t" .. i] = text(900) end)

queue = {}
plant("queue.next", 8000, function() queue = { next = queue, body = text(10) } end)

handlers = {}
plant("handlers", 5000, function(i)
  local request, count = { text(100) }, i
  handlers[i] = function() return request, count end
end)

workers = {}
plant("workers", 500, function(i)
  workers[i] = coroutine.create(function() local body = text(200) coroutine.yield() return body end)
  coroutine.resume(workers[i])
end)

local backlog = {}
plant("backlog", 2000, function(i) backlog[i] = { text(400) } end)

-- It is nearer to the roots than the owner of its values, and must get none of them.
index = setmetatable({}, { __mode = "v" })
for i, user in ipairs(store.users) do index[i] = user end

-- Its values live as long as their keys do.
notes = setmetatable({}, { __mode = "k" })
plant("notes", 4000, function(i) notes[store.users[i]] = { text(200) } end)

if has_ffi then
  ffi.cdef("typedef struct { double x[10]; } point;")
  buffers = {}
  plant("buffers", 2000, function(i) buffers[i] = { ffi.new("char[?]", 700), ffi.new("point") } end)
end

local before = total()
collectgarbage("stop")
for _ = 1, 3000 do local _ = { text(300), function() return before end } end
say("[garbage]", collectgarbage("count") * 1024 - before)
say("total", collectgarbage("count") * 1024)
io.write("ready\n")
io.flush()
while io.read() do
  for _ = 1, 2000 do store.cache[text(1)] = text(500) end
  io.write("grown\n")
  io.flush()
end
return backlog, ballast
