"""Infers a model from the catalog and the rows of a SQL database."""
