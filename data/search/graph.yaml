sources:
  documents:
    csv: documents.csv
    columns: {id: integer}
  passages:
    csv: documents.csv
    # Later loads embed only the documents whose revision has grown.
    transform: {call: "embed:passages", batches: true}
    cursor: revision
    columns: {id: integer, revision: integer, embedding: {type: vector, dimensions: 256}}
  links:
    csv: links.csv

nodes:
  Document:
    source: documents
    key: id
    properties: [slug, title]
    unique: [slug]
    indexes: [{text: title}]
  Passage:
    source: passages
    key: [{document: id}, position]
    properties: [text, embedding]
    indexes:
      - {vector: embedding, similarity: cosine, name: passage_embeddings}
      - {fulltext: [text], name: passage_words}

relationships:
  PART_OF: {source: passages, from: Passage, to: {Document: id}}
  SEE_ALSO: {source: links, from: {Document: {slug: page}}, to: {Document: {slug: see_also}}}
