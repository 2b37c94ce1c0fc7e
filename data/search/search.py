"""Prints the passage that is nearest to a question, with its document and the documents that this links to."""

import sys

from embed import embed

from graph_etl import Neo4jResource

NEAREST = """
CALL db.index.vector.queryNodes('passage_embeddings', 1, $question) YIELD node AS passage, score
MATCH (passage)-[:PART_OF]->(document)
RETURN document.title AS title, passage.text AS text,
    COLLECT { MATCH (document)-[:SEE_ALSO]->(other) RETURN other.title } AS related
"""

if __name__ == "__main__":
    for found in Neo4jResource().query(NEAREST, {"question": embed(sys.argv[1]).tolist()}).itertuples():
        print(f"{found.title}: {found.text}\nSee also: {', '.join(found.related) or 'nothing'}")
