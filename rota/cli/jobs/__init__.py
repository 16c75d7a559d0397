"""The commands that submit, list and control jobs."""
