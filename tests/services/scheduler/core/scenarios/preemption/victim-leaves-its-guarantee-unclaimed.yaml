# The victim's queue falls below its guarantee, and the victim still stops nobody in turn.
config: {queues: {a: {guaranteed: {cpu: 4}, preempt_lower_priority: true}, b: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2, memory: 64G}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2, memory: 16G}}
  - {at: 0, type: job.submit, name: other, queue: b, node: n2, resources: {cpu: 2}, duration: 20h}
  - {at: 1, type: job.submit, name: victim, queue: a, resources: {cpu: 2}, duration: 20h}
  - {at: 5h, type: job.submit, name: top, queue: a, priority: 5, resources: {cpu: 1, memory: 64G}, duration: 1h}
  - at: 5h
    type: expect
    facts:
      - {type: allocation.stopping, job: victim}
      - {type: job.finished, job: top}
      - {type: allocation.started, job: victim}
      - {type: job.finished, job: other}
      - {type: job.finished, job: victim}
