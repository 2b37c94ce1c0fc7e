"""Neo4j as a target: the stage, compare and write steps for labels and relationship types."""
