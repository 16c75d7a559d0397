"""Talking to Slurm, for whichever worker needs to. Only `commands` does any I/O."""
