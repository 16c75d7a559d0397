"""Runs the workers' real cores on one virtual clock, with no processes, network or disk.

- `run` is the entry point. It plays a scenario, with the checker and `metrics` following the log.
- `world` connects the parts below, takes the scenario's steps and advances time.
- `leader` drives the scheduler's real loop, with crashes and pauses. `races` orders its
  simultaneous inputs.
- `failure_detector` tells the scheduler of silent nodes, with or without heartbeats.
- `intake` is the way of a submission: the client, the work queue and the queue-watcher.
- `fleet` holds the fake nodes and the `provider`. A node is a `machine`, which may run its work
  through a model of `slurm` or `kubernetes`, each of which is a `remote_machine`.
- `store` is the log, in memory, and `recording` saves it to a file.
- `network` loses, delays and repeats messages.
- `clock` is virtual time.
"""
