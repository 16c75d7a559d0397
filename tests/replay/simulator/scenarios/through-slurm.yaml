# A job waits in Slurm and runs once, though calls and polls are slow and fail.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: s, capacity: {cpu: 2}, labels: {slurm: "true"}}
  - {at: 1, type: slurm.falter, node: s, for: 20, by: 4, failing: 50, seed: 1}
  - {at: 1, type: job.submit, name: a, start_delay: 10, duration: 30, exit_code: 3}
  - {type: expect, facts: [allocation.dispatched, allocation.started, {type: job.finished, exit_code: 3}]}
  - {at: 1, type: expect, never: job.unlocked}
  - {at: 40, type: node.reboot, node: s, down_for: 5}
