"""Reads rows as Arrow: one reader for each kind of source, then the types and rules of columns."""
