sources:
  people: {csv: people.csv, columns: {id: integer, born: date, v: integer}, cursor: v}

nodes:
  Person:
    - {source: people, key: id, properties: [name, born], labels: [Party, {column: role}]}
    - {source: people, key: {id: boss}, where: {boss: {not: null}}}
