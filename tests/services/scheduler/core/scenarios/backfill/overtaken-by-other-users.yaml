# Under fair_users, users who hold nothing cannot keep a large job waiting for ever.
config: {queues: {default: {fair_users: true}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 5}}
  - {at: 0, type: job.submit, name: long, user: ann, duration: 2000}
  - {at: 0, type: job.submit, name: s1, user: bob, duration: 250}
  - {at: 1, type: job.submit, name: big, user: ann, resources: {cpu: 4}, duration: 10}
  - {at: 200, type: job.submit, name: s2, user: cy, duration: 250}
  - {at: 400, type: job.submit, name: s3, user: bob, duration: 250}
  - {at: 600, type: job.submit, name: s4, user: cy, duration: 250}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: big}
      - {type: allocation.started, job: s2}
