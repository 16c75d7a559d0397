"""The back ends, each of which runs a node's work in one way.

- `registry` lists them by name. A new back end needs one module, and one line there.
- `interface` says what that module must have, and `commands` what it must carry out.
- `process` runs jobs on this machine, and uses `container_runtime` for those with an image.
  `container_scripts` has that module's shell scripts.
- `slurm/` hands jobs to Slurm, and `kubernetes/` runs them as pods.
- `ahead` keeps the tasks that are sent ahead, for the supervisor and for `fake`.
- `warning_script` sends a job's `signal` in a container and under Slurm.
- `fake` models test jobs as timers, and `live_fake` runs that model on the real clock.
"""
