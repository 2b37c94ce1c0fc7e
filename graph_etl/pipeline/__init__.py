"""The runner that takes one asset from its sources to its target."""
