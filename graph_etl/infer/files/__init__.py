"""Infers a model from all the rows of some files."""
