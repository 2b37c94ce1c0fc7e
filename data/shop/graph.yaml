# A small shop, with made-up data. Two files and one table become five labels and four types.
databases:
  erp: {url: "sqlite:///suppliers.db"}

sources:
  products:
    csv: products.csv
    columns: {price: float, stock_qty: integer}
  orders:  # one row per order line
    csv: orders.csv
    columns: {order_date: datetime, birthday: date, quantity: integer}

nodes:
  Product:  {source: products, key: {id: product_id}, properties: [name, sku, price, stock_qty]}
  Category: {source: products, key: {id: category_id}, properties: {name: category_name}}
  Customer: {source: orders, key: {id: customer_id}, properties: [email, birthday]}
  Order:    {source: orders, key: {id: order_id}, properties: {date: order_date, status: order_status}}
  Supplier: {source: erp.suppliers, key: {id: supplier_id}, properties: all}

relationships:
  BELONGS_TO: {source: products, from: Product, to: Category, cardinality: many-to-one}
  PLACED:     {source: orders, from: Customer, to: Order, cardinality: one-to-many}
  CONTAINS:   {source: orders, from: Order, to: Product, properties: [quantity]}
  SUPPLIES:   {source: erp.supplies, from: Supplier, to: Product, properties: [lead_days]}
