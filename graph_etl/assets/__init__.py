"""The model as Dagster definitions. Dagster reads annotations at run time, so no module here may postpone them."""
