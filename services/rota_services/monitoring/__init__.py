"""A worker's health and metrics. Nothing here is logged, and no decision depends on it."""
