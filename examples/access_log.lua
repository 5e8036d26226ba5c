-- Parses a made-up web server log and ranks its pages, for three seconds of CPU time.
-- The sort goes from Lua into C and back into Lua, and the checksum is compiled by the JIT.

local function make_log(count)
  local lines = {}
  for i = 1, count do
    lines[i] = string.format('10.0.%d.%d "GET /shop/item/%d?ref=mail%%20%d" %d %d',
      i % 7, i % 251, i * 7919 % 1500, i % 9, i % 50 == 0 and 404 or 200, 200 + i % 4000)
  end
  return lines
end

local function decode_byte(hex)
  return string.char(tonumber(hex, 16))
end

local function parse_line(line)
  local client, url, status, size = line:match('^(%S+) "%u+ (%S+)" (%d+) (%d+)$')
  local path, query = url:match("^([^?]*)%??(.*)$")
  return {
    client = client,
    path = path,
    query = query:gsub("%%(%x%x)", decode_byte),
    status = tonumber(status),
    size = tonumber(size),
  }
end

local function checksum(text)
  local a, b = 1, 0
  for i = 1, #text do
    a = (a + text:byte(i)) % 65521
    b = (b + a) % 65521
  end
  return b * 65536 + a
end

local function count_pages(lines)
  local pages, seen = {}, {}
  for _, line in ipairs(lines) do
    local id = checksum(line)
    if not seen[id] then
      seen[id] = true
      local request = parse_line(line)
      local page = pages[request.path] or { path = request.path, bytes = 0 }
      page.bytes = page.bytes + request.size
      pages[request.path] = page
    end
  end
  return pages
end

local function by_traffic(a, b)
  if a.bytes ~= b.bytes then
    return a.bytes > b.bytes
  end
  return a.path < b.path
end

local function rank_pages(pages)
  local ranking = {}
  for _, page in pairs(pages) do
    ranking[#ranking + 1] = page
  end
  table.sort(ranking, by_traffic)
  return ranking
end

local seconds = tonumber(arg[1]) or 3
local ranking
repeat
  ranking = rank_pages(count_pages(make_log(3000)))
until os.clock() >= seconds
print(("busiest page: %s, %d bytes"):format(ranking[1].path, ranking[1].bytes))
