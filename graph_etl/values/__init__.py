"""The types that Neo4j stores, and how a source's values are read as them."""
