"""What every target shares: sources staged in DuckDB, mapped to entities and accounted for."""
