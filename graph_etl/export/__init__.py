"""Exports a graph to files."""
