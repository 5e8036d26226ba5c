-- Makes values that hold their own weak keys, and finalizers that hold their own objects.  Prints
-- what each kind has kept after many collections, and waits.
local has_ffi, ffi = pcall(require, "ffi")
if jit then jit.off() end

local function total()
  for _ = 1, 5 do collectgarbage() end
  return collectgarbage("count") * 1024
end

local function plant(name, add)
  local before = total()
  for i = 1, 400 do add(("p"):rep(20000) .. name .. i) end
  io.write(name, " ", total() - before, "\n")
end

memo = setmetatable({}, { __mode = "k" })
plant("memo", function(text)
  local key = { text = text }
  memo[key] = { owner = key }
end)

if has_ffi then
  plant("finalizers", function(payload)
    local handle = ffi.new("int[1]")
    ffi.gc(handle, function() return handle, payload end)
  end)
end

io.write("ready\n")
io.flush()
io.read()
