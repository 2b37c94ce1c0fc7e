"""Access to Neo4j: the connection, all Cypher statements, locks and load state."""
