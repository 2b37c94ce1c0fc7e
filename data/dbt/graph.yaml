# Loads what dbt makes of some made-up orders. definitions.py puts both into one lineage.
sources:
  customers: {parquet: customers.parquet, depends_on: [{asset: customers}]}
  orders:    {parquet: orders.parquet, depends_on: [{asset: orders}]}

nodes:
  Customer: {source: customers, key: email, properties: [spent]}
  Order:    {source: orders, key: order_id, properties: [total]}

relationships:
  PLACED: {source: orders, from: Customer, to: Order}
