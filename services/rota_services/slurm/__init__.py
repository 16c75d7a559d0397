"""Talks to Slurm, for whichever worker needs to.

- `commands` runs Slurm's programs, and is the only module here that does I/O.
- `requests` builds their options and classifies their errors, and `listing` parses `squeue`.
- `polls` has the messages by which node-managers share the queue-watcher's `squeue`.
"""
