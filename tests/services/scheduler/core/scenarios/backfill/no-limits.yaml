# With no time limits, a large job at the head still gets its turn.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: first, resources: {cpu: 1}, duration: 10}
  - {at: 5, type: job.submit, name: second, resources: {cpu: 1}, duration: 10}
  - {at: 6, type: job.submit, name: large, resources: {cpu: 2}, duration: 10}
  - {at: 7, type: job.submit, name: stream, resources: {cpu: 1}, duration: 10, array: 1-3}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: large}
      - {type: allocation.started, job: "stream[1]"}
