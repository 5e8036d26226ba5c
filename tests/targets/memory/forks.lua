-- A master with much code and data, and one worker that shares it.  The worker prints its pid.
-- With "busy", the worker calls all the code in turn.
local ffi = require "ffi"
ffi.cdef "int fork(void); int getpid(void); int pause(void);"
jit.off()
handlers, rows = {}, {}
for i = 1, 3000 do
  handlers[i] = loadstring("for _ = 1, 3000 do end", "@handler" .. i .. ".lua")
  for _ = 1, 100 do rows[#rows + 1] = { i } end
end
collectgarbage()
if ffi.C.fork() == 0 then
  print(ffi.C.getpid())
  io.stdout:flush()
  while arg[1] == "busy" do
    for i = 1, #handlers do handlers[i]() end
  end
end
ffi.C.pause()
