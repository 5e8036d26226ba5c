-- Runs PROGRAM (a module that returns a function) for SECONDS_EACH of CPU time.  With JIT_P
-- set it does so under LuaJIT's own profiler, and prints "samples<TAB>file:line defined".
local step = dofile(os.getenv("PROGRAM"))
local counts = {}

if os.getenv("JIT_P") then
  -- The mode that `-jp=fi1` uses: traces are compiled with a check at each change of function.
  require("jit.profile").start("fi1", function(thread, samples)
    local level = 0
    local info = debug.getinfo(thread, level, "S")
    while info and info.what == "C" do
      level = level + 1
      info = debug.getinfo(thread, level, "S")
    end
    local place = info and info.source:match("[^/@]*$") .. ":" .. info.linedefined or "?"
    counts[place] = (counts[place] or 0) + samples
  end)
end

-- On a busy machine the kernel preempts a thread that asks for its CPU time, so ask seldom.
local finish, batch = os.clock() + tonumber(os.getenv("SECONDS_EACH")), 1
while os.clock() < finish do
  local start = os.clock()
  for _ = 1, batch do step() end
  if os.clock() - start < 0.1 then batch = batch * 2 end
end

if os.getenv("JIT_P") then require("jit.profile").stop() end
for place, samples in pairs(counts) do print(samples, place) end
