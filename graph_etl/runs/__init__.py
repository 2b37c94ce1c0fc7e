"""The record of runs: Dagster's storage, the history, the mirror and timings."""
