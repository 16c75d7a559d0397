# A job past its patience waited behind an older reservation that higher priorities overtook.
config: {queues: {default: {user_max: {cpu: 3}, fair_users: true, preempt_after: 0, preempt_lower_priority: true}, a: {fair_users: true, preempt_after: 0}, b: {max_running: 2, fair_users: true, preempt_after: 0}}, policy: responsive, patience: 10, half_life: 1000}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 3}}
  - {at: 1, type: job.submit, name: s0-1, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 1, type: job.submit, name: s0, queue: a, array: 0-5, time_limit: 8, duration: 7, user: bob}
  - {at: 1, type: job.submit, name: s1-1, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 2, type: job.submit, name: w0, resources: {cpu: 3}, queue: a, time_limit: 3, duration: 2, user: ann}
  - {at: 5, type: job.submit, name: s0-5, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 5, type: job.submit, name: s1-5, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 9, type: job.submit, name: s0-9, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 9, type: job.submit, name: s1-9, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 13, type: job.submit, name: s0-13, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 13, type: job.submit, name: s1-13, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 17, type: job.submit, name: s0-17, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 17, type: job.submit, name: s1-17, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 21, type: job.submit, name: s0-21, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 21, type: job.submit, name: s1-21, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 25, type: job.submit, name: s0-25, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 25, type: job.submit, name: s1-25, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 29, type: job.submit, name: s0-29, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 29, type: job.submit, name: s1-29, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 33, type: job.submit, name: s0-33, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 33, type: job.submit, name: s1-33, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 37, type: job.submit, name: s0-37, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 37, type: job.submit, name: s1-37, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
  - {at: 41, type: job.submit, name: s0-41, queue: a, time_limit: 7, duration: 6, user: bob}
  - {at: 41, type: job.submit, name: s1-41, queue: a, priority: 1, time_limit: 7, duration: 6, user: ann}
