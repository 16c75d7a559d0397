"""The commands that run scenarios, in simulation or on a live cluster."""
