# A function gives the rows, since a file's watermark belongs to its path, and this folder is copied.
sources:
  t:
    python: rows:read
    columns: {day: date, at: datetime}
    cursor: at
    partition: {every: day, start: 2024-01-01, end: 2024-01-03, column: day}

nodes:
  P: {source: t, key: id, properties: [v], labels: [{column: kind}]}
