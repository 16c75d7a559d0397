"""The formats in which a log can be read."""
