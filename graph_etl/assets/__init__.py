"""The model in Dagster. Dagster reads annotations at run time, so none here may be postponed."""
