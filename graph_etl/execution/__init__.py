"""Where a Dagster run's steps execute."""
