# Every request that a person can make.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}, labels: {zone: a}}
  - {at: 0, type: node.hold, node: n1, reason: not yet}
  - {at: 1, type: job.submit, name: a, duration: 100, user: ann, labels: {zone: a}}
  - {at: 1, type: job.submit, name: b, duration: 5}
  - {at: 1, type: job.submit, name: c, duration: 5}
  - {at: 2, type: job.hold, name: b}
  - {at: 2, type: job.reprioritize, name: c, priority: 3}
  - {at: 3, type: node.resume, node: n1}
  - {at: 10, type: node.resize, node: n1, capacity: {cpu: 2}}
  - {at: 11, type: job.resume, name: b}
  - {at: 20, type: config.set, config: {policy: fifo}}
  - {at: 30, type: node.drain, node: n1, deadline: 10}
  - {type: expect, facts: {type: allocation.stopping, job: a, reason: preempted}, within: 10}
  - {type: expect, never: allocation.stopping, within: 9}
  - {at: 50, type: job.cancel, name: a}
