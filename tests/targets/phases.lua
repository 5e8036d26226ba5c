-- Three phases of equal CPU time, of which the second makes garbage.
local function run(step)
  local finish = os.clock() + 0.25
  while os.clock() < finish do step() end
end

local function count() for _ = 1, 10000 do end end
local function litter() for i = 1, 1000 do local _ = { i } end end

local function first() run(count) end
local function second() run(litter) end
local function third() run(count) end

first()
second()
third()
