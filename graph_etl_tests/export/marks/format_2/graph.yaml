databases:
  wh: {url: "sqlite:///wh.db"}
sources:
  rows: {csv: rows.csv, columns: {n: integer, at: datetime}, cursor: at}
  prices: {database: wh, query: "SELECT id, net * 2 AS gross FROM prices"}
outputs:
  upserted: {source: rows, to_table: wh.upserted, key: n}
  replaced: {source: rows, to_table: wh.replaced}
  filled: {source: prices, to_table: wh.prices, key: id}
