-- What an API gateway does for a request: it routes, checks a token, filters a list and renders it.
local gateway = {}

local function parse_query(text)
  local fields = {}
  for key, value in text:gmatch("([^&=]+)=([^&]*)") do fields[key] = ngx.unescape_uri(value) end
  return fields
end

local function authorize(token)
  return ngx.md5(ngx.decode_base64(token) .. "salt"):find("^%x+$")
end

local function by_name(a, b) return a.name < b.name end

local function list_items(count)
  local items = {}
  for i = 1, count do items[i] = { name = "item <" .. i * 7919 % 997 .. ">", cents = i * 37 } end
  table.sort(items, by_name)
  return items
end

local function render(items)
  local lines = {}
  for i, item in ipairs(items) do
    local name = item.name:gsub("[<>]", { ["<"] = "&lt;", [">"] = "&gt;" })
    lines[i] = ("<li>%s: %.2f"):format(name:upper(), item.cents / 100)
  end
  return table.concat(lines, "\n")
end

function gateway.handle()
  local query = parse_query(ngx.var.args)
  if not ngx.re.match(ngx.var.uri, [[^/items/\d+$]], "jo") or not authorize(query.token) then
    return ngx.exit(403)
  end
  ngx.say(render(list_items(tonumber(query.count))))
end

return gateway
