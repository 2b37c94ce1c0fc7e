"""Sources that are files, on disk or behind a URL."""
