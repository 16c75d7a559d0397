"""The backfill of the core."""
