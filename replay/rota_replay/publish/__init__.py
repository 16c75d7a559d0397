"""Plays a scenario against a live cluster: the simulator's fleet and script, on the wall clock."""
