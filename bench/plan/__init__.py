"""YAML and overrides -> a plan."""
