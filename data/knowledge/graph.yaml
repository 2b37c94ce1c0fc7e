sources:
  things: {csv: nodes.tsv}
  edges:  {csv: edges.tsv, columns: {confidence: float}}

nodes:
  Thing: {source: things, key: id, properties: [name], labels: [{column: category}]}

relationships:
  statements:
    source: edges
    type: {column: predicate}
    from: {Thing: subject}
    to: {Thing: object}
    properties: [confidence]
    delete: missing
