# Loads what dbt makes of some made-up orders. definitions.py puts both into one lineage.
databases:
  shop: {url: "duckdb:///shop.duckdb"}

sources:
  customers: {table: shop.customers, depends_on: [{asset: customers}]}
  orders:    {table: shop.orders, depends_on: [{asset: orders}]}

nodes:
  Customer: {source: customers, key: email, properties: [spent]}
  Order:    {source: orders, key: order_id, properties: [total]}

relationships:
  PLACED: {source: orders, from: Customer, to: Order}
