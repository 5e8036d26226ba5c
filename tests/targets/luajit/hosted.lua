-- The script of host.c, which supplies enter().
local function spin()
  local x = 0
  for i = 1, 300000 do x = x + i % 7 end
  return x
end

function inner()
  spin()
end

function other()
  spin()
end

function outer()
  enter()
end
