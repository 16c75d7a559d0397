"""Creates and destroys the machines that pools ask for. This runs in each queue-watcher's process.

- `host` starts a `controller` for each pool, which runs `reconcile` again and again.
- `core` decides each step, from the log and from the requests in `request_store`.
- `provider` is what a provider must do, and `local`, `slurm` and `command` are the providers.
- `allocation` is the program that the `slurm` provider runs inside a Slurm job.
- `outputs` answers `rota logs` for nodes that have gone.
"""
