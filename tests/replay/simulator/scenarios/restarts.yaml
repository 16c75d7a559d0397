# Work outlives the scheduler, the queue-watcher and its node-manager, but not a reboot.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: a, duration: 100, retries: 2}
  - {at: 5, type: worker.crash, down_for: 10}
  - {at: 6, type: job.submit, name: b, duration: 10}
  - {at: 20, type: node.restart, node: n1, down_for: 10}
  - {at: 40, type: worker.crash, worker: queue-watcher, down_for: 5}
  - {at: 41, type: node.fail_starts, node: n1}
  - {at: 41, type: job.submit, name: c, duration: 1}
  - {at: 60, type: node.reboot, node: n1, down_for: 5}
  - {type: wait, when: {type: job.locked, job: a, token: 2}}
  - {type: job.vanish, name: a, delay: 10}
  - {type: expect, facts: {type: job.finished, job: a, outcome: succeeded}}
