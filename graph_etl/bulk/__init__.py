"""A first load as files for neo4j-admin."""
