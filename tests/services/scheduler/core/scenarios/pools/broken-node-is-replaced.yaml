# A pool's node on which nothing starts is drained, not held: its place under max_nodes comes free.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 4}, max_nodes: 1, boot_time: 30}
steps:
  - {at: 1, type: job.submit, name: first, duration: 5}
  - {at: 40, type: node.fail_starts, node: p-1, times: 100}
  - {at: 41, type: job.submit, name: t, array: 1-3, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: node.destroyed, node: p-1}
      - {type: allocation.started, job: t, node: p-2}
      - {type: array.finished, outcome: succeeded}
