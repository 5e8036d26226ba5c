-- Writes an invoice for each order.  It is slower than it need be, and lspy's walk-through finds why.

local COUNT = 20000
local customers, orders = {}, {}

for id = 1, COUNT do
  customers[id] = { id = id, name = "Customer " .. id }
  orders[id] = { number = id, customer_id = id * 7 % COUNT + 1, cents = 100 + id }
end

local function customer_of(order)
  for _, customer in ipairs(customers) do
    if customer.id == order.customer_id then return customer end
  end
end

local function price_list(order)
  local lines = {}
  for item = 1, 5 do
    lines[item] = ("%-10s %8.2f"):format("item " .. item, order.cents * item / 100)
  end
  return table.concat(lines, "\n")
end

local function invoice(order)
  return "Invoice " .. order.number .. " for " .. customer_of(order).name .. "\n" .. price_list(order)
end

local bytes = 0
for _, order in ipairs(orders) do
  bytes = bytes + #invoice(order)
end
print(("wrote %d invoices, %d bytes"):format(#orders, bytes))
