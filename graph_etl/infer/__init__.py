"""Infers a model from a database or from files, for `graph-etl init`."""
