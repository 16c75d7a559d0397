"""The SQLite file that a scheduler writes."""
