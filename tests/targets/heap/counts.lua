-- For each line of input it grows, and says how many bytes it had before and has now.
local kept = {}
io.write("ready\n")
io.flush()
while io.read() do
  local before = collectgarbage("count") * 1024
  for i = 1, 100000 do kept[#kept + 1] = { i } end
  io.write(("%.0f %.0f\n"):format(before, collectgarbage("count") * 1024))
  io.flush()
end
