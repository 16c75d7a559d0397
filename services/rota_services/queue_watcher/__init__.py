"""The queue-watcher, which watches the queues that are outside the log.

- `core` batches submissions for the scheduler, with no I/O, and `shell` joins it to the bus.
- `slurm` polls `squeue` for the node-managers whose back end is Slurm.
"""
