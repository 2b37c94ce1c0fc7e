databases:
  wh: {url: "sqlite:///wh.db"}
sources:
  rows: {csv: rows.csv, columns: {n: integer, at: datetime}, cursor: at}
outputs:
  upserted: {source: rows, to_table: wh.upserted, key: n}
  replaced: {source: rows, to_table: wh.replaced}
