"""Files that people write: jobs and configurations, and the pieces that scenarios reuse."""
