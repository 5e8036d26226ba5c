-- Chunks that differ only in their last line.  Prints the first one's share of the time.
-- Arguments: the chunks' name, their lines of padding, and the seconds to run.
local head = "-- generated rule, do not edit\n" .. ("-- padding\n"):rep(tonumber(arg[2]))
local function compile(rounds)
  local source = head .. "return function() local x = 0 for i = 1, " .. rounds ..
                 " do x = x + i % 7 end return x end"
  return assert((loadstring or load)(source, arg[1] ~= "" and arg[1] or nil))()
end

local rules, spent = { compile(600000), compile(200000) }, { 0, 0 }
while spent[1] + spent[2] < tonumber(arg[3] or 0.2) do
  for i = 1, 2 do
    local start = os.clock()
    rules[i]()
    spent[i] = spent[i] + os.clock() - start
  end
end
print(spent[1] / (spent[1] + spent[2]))
