# What still runs at the deadline is preempted; what ends before it is left alone.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: brief, resources: {cpu: 1}, duration: 5}
  - {at: 0, type: job.submit, name: long, resources: {cpu: 1}, duration: 50}
  - {at: 1, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 2, type: node.drain, node: n1, deadline: 10}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: brief, outcome: succeeded}
      - {type: allocation.stopping, job: long, law: drain}
      - {type: allocation.made, job: long, node: n2}
      - {type: job.finished, job: long, outcome: succeeded}
