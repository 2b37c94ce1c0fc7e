"""An export back into a database."""
