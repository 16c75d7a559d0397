"""Slurm as a node's back end. `core` decides; `backend` and `folders` do the I/O."""
