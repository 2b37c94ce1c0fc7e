"""A Neo4j on this machine that needs no Docker, Java or root."""
