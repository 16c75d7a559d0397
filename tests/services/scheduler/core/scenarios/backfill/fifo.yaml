# Under fifo nothing passes the head.
config: {policy: fifo}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: running, resources: {cpu: 3}, duration: 100, time_limit: 100}
  - {at: 1, type: job.submit, name: head, resources: {cpu: 4}, duration: 10, time_limit: 10}
  - {at: 2, type: job.submit, name: too-long, resources: {cpu: 1}, duration: 200, time_limit: 200}
  - {at: 3, type: job.submit, name: short, resources: {cpu: 1}, duration: 50, time_limit: 50}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: head}
      - {type: allocation.started, job: short}
