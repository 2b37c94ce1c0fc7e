"""Restores an export into a database."""
