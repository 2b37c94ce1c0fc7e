"""SQL tables as the target of an output."""
