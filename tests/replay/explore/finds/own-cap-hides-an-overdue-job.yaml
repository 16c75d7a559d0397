# A job that its user's cap blocked on and off never became overdue.
config: {queues: {default: {guaranteed: {cpu: 2}, max_running: 2, preempt_after: 0}, a: {guaranteed: {cpu: 2}, fair_users: true, preempt_after: 30}, b: {user_max: {cpu: 3}, fair_users: true, preempt_after: 0, preempt_lower_priority: true}}, policy: shortest-backfill, patience: 10, half_life: 1000}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: s0-1, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 3, type: job.submit, name: w0, resources: {cpu: 2}, queue: b, duration: 6, user: bob}
  - {at: 5, type: job.submit, name: s0-5, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 9, type: job.submit, name: s0-9, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 13, type: job.submit, name: s0-13, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 17, type: job.submit, name: s0-17, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 21, type: job.submit, name: s0-21, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 25, type: job.submit, name: s0-25, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 29, type: job.submit, name: s0-29, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 33, type: job.submit, name: s0-33, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 37, type: job.submit, name: s0-37, queue: b, priority: 1, duration: 6, user: bob}
  - {at: 41, type: job.submit, name: s0-41, queue: b, priority: 1, duration: 6, user: bob}
