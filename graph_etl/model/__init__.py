"""YAML to frozen, validated objects. No driver, no Dagster."""
