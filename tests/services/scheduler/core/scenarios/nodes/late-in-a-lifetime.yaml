# A job that began late in its node's life is not to blame, and one that fits exactly finishes.
config: {max_node_failures: 1}
steps:
  - {at: 0, type: node.join, node: old, capacity: {cpu: 2}, lifetime: 1h}
  - {at: 0, type: job.submit, name: exact, duration: 1h}
  - {at: 50m, type: job.submit, name: late, duration: 20m, on_disconnect: stop}
  - {at: 2h, type: node.join, node: new, capacity: {cpu: 1}}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: exact, outcome: succeeded}
      - {type: node.removed, node: old}
      - {type: job.finished, job: late, outcome: succeeded}
