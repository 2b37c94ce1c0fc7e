"""The record of runs: Dagster's storage, the history, the mirror and timings."""

RUN_TAG = {"graph_etl/run": "true"}  # Tells graph-etl's runs from others in the same Dagster instance.
CHANGES = ("created", "updated", "deleted")  # The counts that show a write.
