# The would-be victim ends in the record that brings the preemptor, so nobody is preempted.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {type: node.join, node: n1, capacity: {cpu: 1}}
  - {type: job.submit, name: low}
  - type: together
    when: {type: allocation.started, job: low}
    delay: 0.2
    steps:
      - {type: job.submit, name: high, priority: 1, duration: 0.2}
      - {type: job.exit, name: low, exit_code: 3}
  - type: expect
    facts:
      - {type: job.submitted, job: high}
      - {type: job.finished, job: low, exit_code: 3}
      - {type: job.finished, job: high, outcome: succeeded}
    never: allocation.stopping
