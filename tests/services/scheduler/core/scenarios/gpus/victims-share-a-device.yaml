# The victims for a whole GPU are on one card. The card that holds a job of high priority stays.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8, gpu: 2}}
  - {at: 1, type: job.submit, name: a, array: 1-2, resources: {gpu: 0.3}, duration: 100}
  - {at: 2, type: job.submit, name: firm, resources: {gpu: 0.45}, duration: 100, priority: 9}
  - {at: 3, type: job.submit, name: b, resources: {gpu: 0.45}, duration: 100}
  - {at: 4, type: job.submit, name: whole, resources: {gpu: 1}, duration: 10, priority: 5}
  - at: 0
    type: expect
    within: 5
    facts: [{type: allocation.made, job: whole, gpus: "0"}]
    never: [{type: allocation.stopping, job: b}]
