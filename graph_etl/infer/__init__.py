"""A model from a database or from files."""
