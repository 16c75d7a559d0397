"""The placement of the core."""
