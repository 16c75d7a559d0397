"""The lifecycle of the core."""
