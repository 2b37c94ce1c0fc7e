# Products from an API, stock and orders from two databases, and suppliers from a spreadsheet.
databases:
  warehouse: sqlite:///warehouse.db
  sales: sqlite:///sales.db

sources:
  products:
    http:
      url: http://127.0.0.1:8642/products
      records: data
      pages: {next: links.next}
  prices:
    excel: suppliers.xlsx
    transform: clean:prices
    columns:
      cost: {type: float, min: 0}
      valid_from: date
  order_lines:
    database: sales
    query: |
      SELECT order_id, sku, quantity FROM order_lines JOIN orders USING (order_id)
      WHERE status <> 'cancelled'

nodes:
  Product: {source: products, key: sku, properties: [name, price, tags]}
  Supplier: {source: prices, key: {name: supplier}}
  Warehouse: {source: warehouse.sites, key: site_id, properties: all}
  Order: {source: sales.orders, key: order_id, properties: all}

relationships:
  SUPPLIES: {source: prices, from: Supplier, to: Product, properties: [cost, valid_from]}
  STOCKS: {source: warehouse.stock, from: Warehouse, to: Product, properties: [units]}
  CONTAINS: {source: order_lines, from: Order, to: Product, properties: [quantity]}
