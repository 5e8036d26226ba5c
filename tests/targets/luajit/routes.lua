-- Handlers for nginx.  Each route works in a function of its own name, which tells a sample's true
-- endpoint, and all go through one entry.
local routes = {}

local function digest(rounds)
    local text = ngx.var.request_id
    for _ = 1, rounds do text = ngx.md5(text) end
    return text
end

function routes.cart() ngx.say(digest(60)) end
function routes.user() ngx.sleep(0.001) ngx.say(digest(60)) end
function routes.moved() digest(30) ngx.exec("@archive") end
function routes.archive() ngx.say(digest(30)) end
function routes.page() digest(30) ngx.print(ngx.location.capture("/part").body) end
function routes.part() ngx.say(digest(30)) end

-- These wait, and keep their own account of how long.
local waited = {}

local function timed(name, wait, ...)
    ngx.update_time()
    local start = ngx.now()
    wait(...)
    ngx.update_time()
    waited[name] = (waited[name] or 0) + ngx.now() - start
end

local function ask_backend()
    local socket = ngx.socket.tcp()
    assert(socket:connect("127.0.0.1", ngx.var.server_port))
    assert(socket:send("GET /backend HTTP/1.0\r\n\r\n"))
    assert(socket:receive("*a"))
    socket:close()
end

local function nap() ngx.sleep(math.random(10, 30) / 1000) end
local function doze() ngx.sleep(math.random(25, 75) / 1000) end

function routes.checkout()
    timed("nap", nap)
    timed("ask_backend", ask_backend)
    timed("doze", coroutine.wrap(function() doze() end))
    ngx.say("paid")
end

function routes.backend() ngx.sleep(0.03) ngx.say("in stock") end

function routes.account()
    for name, seconds in pairs(waited) do ngx.say(name, " ", seconds) end
end

-- These never end, and print the lines at which they wait, innermost first.
local function park(outer)
    local lines = {}
    for level = 2, math.huge do
        local frame = debug.getinfo(level, "Sl")
        if not frame then break end
        if frame.source:find("routes.lua") then lines[#lines + 1] = frame.currentline end
    end
    io.stdout:write(table.concat(lines, " "), outer and " " .. outer or "", "\n")
    io.stdout:flush()
    ngx.sleep(600)
end

local function here() return debug.getinfo(2, "l").currentline end

function routes.stuck() park() end

function routes.nested()
    local line = here() coroutine.wrap(function() park(line) end)()
end

function routes.quiet() ngx.sleep(600) end

function routes.timer()
    ngx.timer.at(0, function() park() end)
    ngx.say("started")
end

return routes
