"""Rows in: one module for each kind of source, and the types and rules of columns."""
