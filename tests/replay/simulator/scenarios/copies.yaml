# A clone gets no work, a forgotten attempt is stopped, and a node with a deleted folder returns.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: a, duration: 20}
  - {at: 2, type: job.submit, name: b, duration: 100}
  - {at: 5, type: node.clone, node: n1, for: 5}
  - {at: 15, type: log.rewind, for: 15}
  - {type: expect, facts: {type: log.rewound, node: n1}}
  - {at: 100, type: node.reboot, node: n1, wiped: true}
  - {type: expect, facts: {type: job.finished, job: b, outcome: failed}}
