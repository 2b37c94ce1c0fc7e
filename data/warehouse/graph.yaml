# Two shops' databases, with made-up data, feed a graph and one warehouse. A graph query feeds the warehouse too.
databases:
  store: {url: "sqlite:///store.db"}
  web: {url: "sqlite:///web.db"}
  warehouse: {url: "sqlite:///warehouse.db"}  # or {url_env: WAREHOUSE_URL}, for PostgreSQL or MySQL

sources:
  pairs:
    cypher: |
      MATCH (a:Product)<-[:BOUGHT]-(c:Customer)-[:BOUGHT]->(b:Product)
      WHERE a.sku < b.sku
      RETURN a.sku AS sku, b.sku AS other_sku, count(DISTINCT c) AS customers
    depends_on: BOUGHT

nodes:
  Product: {source: store.products, key: sku, properties: all}
  Customer:
    - {source: store.sales, key: email}
    - {source: web.orders, key: email}

relationships:
  BOUGHT:
    - {source: store.sales, from: Customer, to: Product}
    - {source: web.orders, from: Customer, to: {Product: item}}

outputs:
  products:  # upserted, so a product that the store drops stays in the warehouse
    source: store.products
    to_table: warehouse.products
    key: sku
  store_sales:  # these two share a table, and each replaces only its own rows
    source: store.sales
    to_table: warehouse.sales
    scope: {channel: store}
  web_sales:
    source: web.orders
    to_table: warehouse.sales
    columns: [{sale_id: order_no}, {day: placed_on}, email, {sku: item}, quantity]
    scope: {channel: web}
  bought_together:  # replaced whole
    source: pairs
    to_table: warehouse.bought_together
