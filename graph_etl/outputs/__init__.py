"""SQL tables and files as the target of a source."""
