# Writes an invoice for each order.  It is slower than it need be, and lspy's walk-through finds why.

Customer = Struct.new(:id, :name)
Order = Struct.new(:number, :customer_id, :cents)

CUSTOMERS = Array.new(6_000) { |id| Customer.new(id, "Customer #{id}") }
ORDERS = Array.new(6_000) { |number| Order.new(number, number * 7 % CUSTOMERS.size, 100 + number) }

def customer_of(order)
  CUSTOMERS.find { |customer| customer.id == order.customer_id }
end

def price_list(order)
  (1..20).map { |item| format("%-10s %8.2f", "item #{item}", order.cents * item / 100.0) }
end

def invoice(order)
  ["Invoice #{order.number} for #{customer_of(order).name}", *price_list(order)].join("\n")
end

bytes = ORDERS.sum { |order| invoice(order).bytesize }
puts "wrote #{ORDERS.size} invoices, #{bytes} bytes"
