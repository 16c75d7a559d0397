# Four young jobs of 1 go, not one old job of 4; and the room is kept from a later job.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: four, resources: {cpu: 4}, duration: 100}
  - {at: 50, type: job.submit, name: ones, resources: {cpu: 1}, duration: 100, array: 1-4, stop_delay: 5}
  - {at: 52, type: job.submit, name: urgent, resources: {cpu: 4}, duration: 10, priority: 5}
  - {at: 53, type: job.submit, name: later, resources: {cpu: 1}, duration: 10, priority: 0, preemptible: false}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: "ones[1]", reason: preempted, for: urgent}
      - {type: allocation.started, job: urgent}
    never:
      - {type: allocation.stopping, job: four}
