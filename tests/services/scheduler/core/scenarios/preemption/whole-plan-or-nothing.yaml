# What is not preemptible is never counted as freeable, so nobody dies in vain.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: rock, resources: {cpu: 2}, duration: 50, preemptible: false}
  - {at: 0, type: job.submit, name: soft, resources: {cpu: 2}, duration: 50}
  - {at: 1, type: job.submit, name: urgent, resources: {cpu: 4}, duration: 10, priority: 5}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: soft, outcome: succeeded}
      - {type: job.finished, job: urgent, outcome: succeeded}
    never:
      - {type: allocation.stopping, reason: preempted}
