# A victim that ignores TERM stays charged until KILL, and spends no retry.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: deaf, resources: {cpu: 1}, duration: 50, stop_delay: 99, grace: 7}
  - {at: 1, type: job.submit, name: urgent, resources: {cpu: 1}, duration: 5, priority: 5}
  - at: 0
    type: expect
    facts:
      - {type: allocation.signalled, signal: TERM}
      - {type: allocation.signalled, signal: KILL}
      - {type: allocation.released, reason: preempted}
      - {type: job.unlocked, job: deaf, for: urgent}
      - {type: allocation.started, job: urgent}
      - {type: job.finished, job: deaf, outcome: succeeded}
