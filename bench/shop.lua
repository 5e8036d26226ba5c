-- The Lua workload: tables, strings, a sort and some garbage.
local shop = {}

local function by_name(a, b) return a.name < b.name end

function shop.receipt(seed)
  local items, lines, total = {}, {}, 0
  for i = 1, 20 do
    items[i] = { name = "item " .. (seed * 31 + i * 7) % 997, cents = 99 + i * 37 }
  end
  table.sort(items, by_name)
  for i, item in ipairs(items) do
    total = total + item.cents
    lines[i] = ("%s: %d"):format(item.name:upper(), item.cents)
  end
  return table.concat(lines, "\n") .. "\ntotal: " .. total
end

return shop
