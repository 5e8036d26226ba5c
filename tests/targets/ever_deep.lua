-- Spins under 900 frames that are drawn anew each time, so that a few samples make a large profile.
local steps = {}
for number = 1, 10000 do
  steps[number] = load([[
    local steps = ...
    return function(depth)
      if depth == 0 then for _ = 1, 20000 do end return 0 end
      return 1 + steps[math.random(#steps)](depth - 1)
    end]], "@" .. ("step"):rep(40) .. number .. ".lua")(steps)
end

print("ready")
io.stdout:flush()
while true do steps[1](900) end
