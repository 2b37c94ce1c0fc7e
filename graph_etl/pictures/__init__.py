"""Pictures of a model or of a database."""
