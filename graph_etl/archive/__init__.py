"""The files of an export: their folder, formats and manifest."""
