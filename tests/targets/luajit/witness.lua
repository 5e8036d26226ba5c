-- Runs one step of PROGRAM in the interpreter, and prints each line that runs and each call
-- between Lua functions: "file:line runs" and "file:line calls file:line defined".
jit.off()
local step = dofile(os.getenv("PROGRAM"))
local facts = {}

local function place(info, line)
  return info.source:match("[^/@]*$") .. ":" .. line
end

local function is_lua(info)
  return info.what ~= "C" and info.linedefined >= 0
end

debug.sethook(function(event, line)
  local info = debug.getinfo(2, "S")
  if event == "line" then
    facts[place(info, line) .. " runs"] = true
  elseif is_lua(info) then
    local level, caller = 2
    repeat
      level = level + 1
      caller = debug.getinfo(level, "Sl")
    until is_lua(caller)
    facts[place(caller, caller.currentline) .. " calls " .. place(info, info.linedefined)] = true
  end
end, "cl")
step(1)
debug.sethook()

for fact in pairs(facts) do print(fact) end
