"""The handlers of the core."""
