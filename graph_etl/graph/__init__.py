"""All that speaks Cypher."""
