"""The three workers, and what starts them.

| Module           | Holds                                                            |
|------------------|------------------------------------------------------------------|
| scheduler        | The worker that decides, and writes the log                      |
| queue_watcher    | The worker that watches the queues outside the log               |
| node_manager     | The worker that runs a node's jobs                               |
| providers, slurm | The makers of pools' machines, and the calls to Slurm            |
| access           | Members, roles, and the configuration of NATS that enforces them |
| monitoring, logs | A worker's health, metrics and messages                          |
| launch           | The ways in which workers are started                            |
"""

from rota_events.moved import keep_old_paths

keep_old_paths()
