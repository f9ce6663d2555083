"""YAML to frozen records that remember their file and line."""
