-- Takes LuaJIT through each of its states in turn, along a call graph that the test knows.
-- Hosts differ in how they pass arguments, so it is set up by the environment:
--   SECONDS_EACH  CPU time for each scene      JIT  "off" for the interpreter alone
--   SCENES        their names, if not all
local ffi = require("ffi")
ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const void *, const void *));")

if os.getenv("JIT") == "off" then jit.off() end
local scenes, sink = {}, 0

local function spin(n)
  local x = 0
  for i = 1, n do x = x + i % 7 end
  return x
end

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

function scenes.recursion()
  sink = fib(22)
end

function scenes.helpers()
  local list = { 1, 2, 3 }
  for i = 1, 20000 do
    sink = i % 7.5 + math.floor(i / 3) + i ^ 1.5 + #list + math.sin(i)
  end
end

local numbers = ffi.new("int[64]")
local function compare_ints(a, b)
  sink = spin(20)
  return ffi.cast("const int *", a)[0] - ffi.cast("const int *", b)[0]
end
local callback = ffi.cast("int (*)(const void *, const void *)", compare_ints)

local function sort_ints()
  for i = 0, 15 do numbers[i] = i * 7 % 16 end
  ffi.C.qsort(numbers, 16, 4, callback)
  sink = 0
end
jit.off(sort_ints)

local function compare_slowly(a, b)
  sink = pcall(sort_ints)
  return a < b
end

function scenes.sandwich()
  table.sort({ 3, 1, 2, 5, 4 }, compare_slowly)
end

local function compare_quickly(a, b)
  return a < b
end

function scenes.reentry()
  local list = {}
  for i = 1, 500 do list[i] = i * 7919 % 500 end
  table.sort(list, compare_quickly)
end

local function inner_body()
  while true do
    sink = spin(200)
    coroutine.yield()
  end
end
local inner = coroutine.create(inner_body)

local function outer_body()
  while true do
    coroutine.resume(inner)
    coroutine.yield()
  end
end
local outer = coroutine.wrap(outer_body)

function scenes.coroutines()
  for _ = 1, 200 do outer() end
end

local Meter = {}
function Meter.__index(_, key)
  sink = spin(50)
  return key
end
function Meter.__add(a)
  sink = spin(50)
  return a
end
local meter = setmetatable({}, Meter)

local function variadic(...)
  sink = meter[select("#", ...)]
  sink = meter + 1
end

function scenes.metamethods()
  for i = 1, 200 do variadic(i, i, i) end
end

local function thrower()
  error("no")
end

local function on_error()
  sink = spin(3000)
end

function scenes.errors()
  for _ = 1, 20 do xpcall(thrower, on_error) end
end

local function make_pair(i)
  if i % 2 == 0 then return { i, i } end
  return { i }
end

local kept = {}
local function keep(i)
  kept[i % 512] = make_pair(i)
end

function scenes.garbage()
  for i = 1, 5000 do keep(i) end
end

local function finalize()
  sink = spin(20000)
end

function scenes.finalizers()
  for _ = 1, 20 do getmetatable(newproxy(true)).__gc = finalize end
  collectgarbage()
end

local function on_count()
  sink = spin(300)
end

local function hooked()
  for i = 1, 2000 do sink = i end
end
jit.off(hooked)

function scenes.hooks()
  debug.sethook(on_count, "", 50)
  hooked()
  debug.sethook()
end

local function branchy(n)
  local x = 0
  for i = 1, n do
    if i % 3 == 0 then x = x + 1 elseif i % 5 == 0 then x = x * 0.5 else x = x - 1 end
  end
  return x
end

function scenes.compiler()
  jit.flush()
  sink = branchy(300)
end

local function tail_target(n)
  local x = spin(n)
  return x
end

local function tail_caller(n)
  return tail_target(n)
end

function scenes.tail_calls()
  for _ = 1, 100 do sink = tail_caller(300) end
end

local function run(scene)
  local finish = os.clock() + tonumber(os.getenv("SECONDS_EACH") or 0.1)
  repeat
    for _ = 1, 4 do scene() end
  until os.clock() > finish
end

local names = {}
for name in pairs(scenes) do
  if (os.getenv("SCENES") or name):find(name) then names[#names + 1] = name end
end
table.sort(names)
for _, name in ipairs(names) do run(scenes[name]) end
os.exit(0)
