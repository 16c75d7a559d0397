"""The node-manager, which starts, stops and reports the work of one node.

- `core` makes the decisions, with no I/O. `outbox` holds its reports until they are logged.
- `shell` joins the core to the bus, a back end and a clock.
- `backends/` runs the work: as processes, in containers, on Slurm or Kubernetes, or as fakes.
- `supervisor/` is the separate process that is the parent of jobs on this machine.
- `launcher/` wraps a job that has a script, output files or an `env_file`.
- `output/` keeps jobs' output and serves it to `rota logs`.
- `terminals` keeps the terminals of `rota shell`, and serves them to their owners.
- `folder` holds the node's identity, and `orphans` finds the jobs of a folder that was deleted.
- `discovery` finds what the machine offers, `environment` gives a job its variables, and `cgroups`
  reads and sets limits.
"""
