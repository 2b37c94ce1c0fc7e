# One file of made-up orders for each day. Loading a day again overwrites that day.
schedule: "0 3 * * *"

sources:
  customers: {csv: customers.csv}
  orders:
    csv: orders/{partition}.csv
    columns: {day: date, total: float}
    partition: {every: day, start: 2024-03-01, end: 2024-03-08, column: day}

nodes:
  Customer: {source: customers, key: {id: customer_id}, properties: [email]}
  Order:    {source: orders, key: {id: order_id}, properties: [day, total], delete: missing, max_delete: 25%}

relationships:
  PLACED: {source: orders, from: Customer, to: Order, cardinality: one-to-many}
