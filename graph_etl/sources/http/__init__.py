"""Sources that are JSON APIs."""
