# A node below its usage stops nothing, and takes nothing until there is room again.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: a, resources: {cpu: 3}, duration: 50}
  - {at: 1, type: node.resize, node: n1, capacity: {cpu: 2}}
  - {at: 2, type: job.submit, name: b, resources: {cpu: 1}, duration: 5}
  - {at: 10, type: node.resize, node: n1, capacity: {cpu: 4}}
  - at: 0
    type: expect
    facts:
      - {type: node.resized}
      - {type: node.resized}
      - {type: allocation.started, job: b}
      - {type: job.finished, job: a, outcome: succeeded}
    never:
      - {type: allocation.stopping}
