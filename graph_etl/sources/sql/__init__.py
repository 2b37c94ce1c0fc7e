"""Sources that are SQL tables and queries."""
