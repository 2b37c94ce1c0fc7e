"""Paths into nested data: JSON, structs and lists."""
