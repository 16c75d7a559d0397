# A job waits for its user's cap until a known time, and for its queue's max until an unknown one.
config: {queues: {a: {max: {cpu: 4}}, a.x: {user_max: {cpu: 4}}, a.y: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: unlimited, queue: a.y, duration: 60}
  - {at: 2, type: job.submit, name: limited, queue: a.x, resources: {cpu: 2}, duration: 10, time_limit: 20}
  - {at: 3, type: job.submit, name: large, queue: a.x, resources: {cpu: 4}, duration: 1}
