# Jobs that wait for a pool's node take other room too, but not what is reserved ahead of them.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 2}, max_nodes: 1, boot_time: 300}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: a, resources: {cpu: 2}, duration: 10}
  - {at: 0, type: job.submit, name: b, resources: {cpu: 2}, duration: 20}
  - {at: 1, type: job.submit, name: head, resources: {cpu: 4}, duration: 10}
  - {at: 2, type: job.submit, name: later, resources: {cpu: 2}, duration: 200}
  - at: 2
    type: expect
    within: 30
    facts:
      - {type: job.locked, job: later}
      - {type: allocation.started, job: head}
      - {type: allocation.started, job: later, node: n1}
