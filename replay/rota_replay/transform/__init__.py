"""Making one thing from a log: a redacted or shrunken log, or a scenario."""
