# A guarantee that two queues share gives neither the right to overtake the other for ever.
config: {queues: {lab: {guaranteed: {cpu: 8}}, lab.a: {}, lab.b: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 6}}
  - {at: 0, type: job.submit, name: long, queue: lab.b, resources: {cpu: 2}, duration: 2000}
  - {at: 0, type: job.submit, name: s1, queue: lab.a, duration: 250}
  - {at: 1, type: job.submit, name: big, queue: lab.b, resources: {cpu: 4}, duration: 10}
  - {at: 200, type: job.submit, name: s2, queue: lab.a, duration: 250}
  - {at: 400, type: job.submit, name: s3, queue: lab.a, duration: 250}
  - {at: 600, type: job.submit, name: s4, queue: lab.a, duration: 250}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: big}
      - {type: allocation.started, job: s4}
