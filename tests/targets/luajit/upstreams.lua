-- Handlers that print a line and then wait for ever, each for something else.
local M = {}

local function announce()
  io.write("held\n")
  io.flush()
end

local function connect()
  local socket = ngx.socket.tcp()
  socket:settimeout(3600000)
  assert(socket:connect("127.0.0.1", tonumber(ngx.var.arg_port)))
  return socket
end

function M.route()
  ngx.ctx.route = { id = ngx.var.uri:sub(2), weights = { 0 } }
end

function M.fresh()
  local socket = connect()
  announce()
  socket:receive()
end

function M.pooled()
  assert(connect():setkeepalive(3600000))
  M.fresh()
end

function M.nested()
  coroutine.wrap(M.fresh)()
end

-- It has waited for a socket before, which is still open.
function M.after()
  local socket = connect()
  announce()
  ngx.location.capture("/quiet")
  socket:close()
end

function M.timer()
  ngx.timer.at(0, function()
    announce()
    ngx.sleep(3600)
  end)
end

function M.spin()
  M.route()
  for _ = 1, 2000 do ngx.md5("text") end
  ngx.say("done")
end

M.announce = announce
return M
