-- Branchy code: LuaJIT's own x86 disassembler, at work on some of the running program.
local disassembler = require("jit.dis_x64")
local file = assert(io.open("/proc/self/exe", "rb"))
file:seek("set", math.floor(file:seek("end") / 4))
local code = file:read(8000)
local size = 0

local function count(line)
  size = size + #line
end

return function()
  disassembler.disass(code, 0, count)
end
