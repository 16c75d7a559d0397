# A lowered max is enforced. The victim ends in the same record, before it is claimed.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: bystander, resources: {cpu: 1}, duration: 50}
  - {at: 1, type: job.submit, name: victim, resources: {cpu: 1}, duration: 50}
  - {at: 5, type: config.set, config: {queues: {default: {max: {cpu: 1}, enforce_max_after: 5}}}}
  - {at: 10, type: job.exit, name: victim}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: victim, outcome: succeeded}
      - {type: job.finished, job: bystander, outcome: succeeded}
    never:
      - {type: allocation.stopping, reason: preempted}
