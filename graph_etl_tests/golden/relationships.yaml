sources:
  people: {csv: people.csv, columns: {id: integer, boss: integer, v: integer}}

nodes:
  Person: {source: people, key: id}

relationships:
  REPORTS_TO:
    - {source: people, from: Person, to: {Person: boss}, cardinality: many-to-one, on_conflict: {latest: v}}
    - {name: roles, source: people, from: Person, to: {Person: boss}, cardinality: many-to-one, properties: role}
