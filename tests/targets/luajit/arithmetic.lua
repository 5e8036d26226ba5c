-- Tiny branch-free functions and nothing else: one loop, which leaves no snapshot inside them.
local Body = {}
Body.__index = Body

function Body:speed()
  return math.sqrt(self.vx * self.vx + self.vy * self.vy)
end

function Body:pull()
  return self.mass / (self.x * self.x + self.y * self.y + 1)
end

local function smooth(t)
  return t * t * (3 - 2 * t) / (1 + t * t)
end

local function blend(a, b, t)
  return a + (b - a) * smooth(t)
end

local bodies = {}
for i = 1, 200 do
  bodies[i] = setmetatable({ x = i, y = -i, vx = i / 3, vy = i / 5, mass = i }, Body)
end

-- witness.lua asks for one round, since its hook is slow.
return function(rounds)
  local total = 0
  for _ = 1, rounds or 100 do
    for i = 1, #bodies do
      local body = bodies[i]
      total = total + blend(body:speed(), body:pull(), i * 0.005)
    end
  end
  return total
end
