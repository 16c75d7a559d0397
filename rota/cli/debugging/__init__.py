"""The commands that read a log to explain what the scheduler did."""
