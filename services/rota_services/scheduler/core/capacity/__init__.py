"""The capacity of the core."""
