# YUNIKORN-2171: on a full cluster, allocations leave before capacity does.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 4}}
  - {at: 1, type: job.submit, name: left, resources: {cpu: 4}, duration: 50, stop_delay: 2}
  - {at: 1, type: job.submit, name: right, resources: {cpu: 4}, duration: 50}
  - {at: 5, type: node.remove, node: n1}
  - at: 0
    type: expect
    facts:
      - {type: node.leaving}
      - {type: allocation.released, reason: node-removed}
      - {type: job.unlocked, job: left}
      - {type: node.removed}
      - {type: job.finished, job: left, outcome: succeeded}
