-- An OpenResty handler: Lua, the FFI, a regular expression, a C function and a yield.
local M = {}

local function price(text)
  local total = 0
  for i = 1, #text do total = total + text:byte(i) % 7 end
  return total
end

local function sign(text)
  local digest = ngx.md5(text)
  return digest
end

function M.handle()
  local text = ngx.var.uri:rep(400)
  local match = ngx.re.match(text, [[(?:[a-z/]+\d)+$]], "jo")
  ngx.sleep(0)
  ngx.say(price(text), sign(text), match and match[0] or "")
end

return M
