"""The log on disk: the SQLite file that a scheduler writes, and every form that people read."""
