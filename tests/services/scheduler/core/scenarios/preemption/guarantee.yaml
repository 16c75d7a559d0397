# A queue reclaims up to its guarantee, after preempt_after, and pushes nobody below theirs.
config:
  queues:
    a: {guaranteed: {cpu: 2}, preempt_after: 5}
    b: {guaranteed: {cpu: 2}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: hog, resources: {cpu: 1}, duration: 100, queue: b, array: 1-4, stop_delay: 2}
  - {at: 1, type: job.submit, name: owed, resources: {cpu: 1}, duration: 20, queue: a, array: 1-3}
  - at: 0
    type: expect
    within: 5
    never:
      - {type: allocation.stopping, reason: preempted}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: "hog[4]", reason: preempted}
      - {type: allocation.stopping, job: "hog[3]", reason: preempted}
    never:
      - {type: allocation.stopping, job: "hog[2]", reason: preempted}
      - {type: allocation.stopping, job: "hog[1]", reason: preempted}
