"""Scenarios: stories about fake nodes and jobs, which run alike in virtual time and live."""
