# A later job may not take the head's place under max_running, unless it is gone in time.
config: {queues: {q: {max_running: 2}}}
steps:
  - {at: 0, type: node.join, node: wide, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: small, capacity: {cpu: 3}}
  - {at: 0, type: job.submit, name: other, resources: {cpu: 4}, duration: 99, time_limit: 100}
  - {at: 1, type: job.submit, name: head, queue: q, resources: {cpu: 4}, duration: 10}
  - {at: 2, type: job.submit, name: long, queue: q, array: 1-2, duration: 500}
  - {at: 3, type: job.submit, name: short, queue: q, duration: 5, time_limit: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: "long[1]"}
      - {type: allocation.started, job: short}
      - {type: allocation.started, job: head}
      - {type: allocation.started, job: "long[2]"}
