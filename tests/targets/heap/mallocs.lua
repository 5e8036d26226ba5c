-- Uses memory in one way for each line that it reads.  Then prints what malloc says is free.
local ffi = require("ffi")
ffi.cdef [[
  void *malloc(size_t);
  void free(void *);
  struct totals { size_t arena, chunks, fast, maps, mapped, most, fast_free, used, free, top; };
  struct totals mallinfo2(void);
]]
jit.off()

local function block(size)
  local bytes = ffi.C.malloc(size)
  ffi.fill(bytes, size, 1)
  return bytes
end

local ways = {}
kept = {}

function ways.lua()
  for i = 1, 20000 do kept[#kept + 1] = ("x"):rep(2000) .. i end
end

function ways.c()
  for _ = 1, 10000 do block(2000) end
  for _ = 1, 20 do block(2 ^ 20) end
end

-- Small blocks that stay keep the rest from being given back.
function ways.fragments()
  local blocks = ffi.new("void *[?]", 102000)
  for i = 0, 101999 do
    blocks[i] = block(i < 2000 and 20000 or 100)
    if i < 2000 then block(16) end
  end
  for i = 0, 101999 do ffi.C.free(blocks[i]) end
end

io.stdout:setvbuf("line")
print("ready")
for way in io.lines() do
  ways[way]()
  collectgarbage()
  print(tonumber(ffi.C.mallinfo2().free))
end
