-- Tiny branch-free methods: a ray tracer that does all its arithmetic through a vector class.
local sqrt, max = math.sqrt, math.max

local Vector = {}
Vector.__index = Vector

local function vector(x, y, z)
  return setmetatable({ x = x, y = y, z = z }, Vector)
end

function Vector:add(other)
  return vector(self.x + other.x, self.y + other.y, self.z + other.z)
end

function Vector:sub(other)
  return vector(self.x - other.x, self.y - other.y, self.z - other.z)
end

function Vector:scale(factor)
  return vector(self.x * factor, self.y * factor, self.z * factor)
end

function Vector:dot(other)
  return self.x * other.x + self.y * other.y + self.z * other.z
end

function Vector:unit()
  return self:scale(1 / sqrt(self:dot(self)))
end

local Sphere = {}
Sphere.__index = Sphere

function Sphere:distance(origin, direction)
  local towards = self.centre:sub(origin)
  local along = towards:dot(direction)
  local gap = along * along - towards:dot(towards) + self.radius * self.radius
  if gap < 0 then return math.huge end
  return along - sqrt(gap)
end

function Sphere:normal(point)
  return point:sub(self.centre):unit()
end

local spheres = {}
for i = 1, 6 do
  spheres[i] = setmetatable({ centre = vector(i - 3.5, i % 3 - 1, 5 + i % 2), radius = 0.8 }, Sphere)
end
local eye, light = vector(0, 0, 0), vector(1, 2, -2):unit()

local function shade(direction)
  local nearest, hit = math.huge, nil
  for i = 1, #spheres do
    local distance = spheres[i]:distance(eye, direction)
    if distance < nearest then nearest, hit = distance, spheres[i] end
  end
  if not hit then return 0 end
  return max(0, hit:normal(eye:add(direction:scale(nearest))):dot(light))
end

return function()
  local total = 0
  for y = -32, 32 do
    for x = -32, 32 do
      total = total + shade(vector(x / 48, y / 48, 1):unit())
    end
  end
  return total
end
