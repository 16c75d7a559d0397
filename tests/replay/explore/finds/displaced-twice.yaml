# Two jobs are displaced together. The lower is locked again first, and the higher displaces it.
config: {queues: {default: {guaranteed: {cpu: 2}, preempt_after: 3}, a.x: {}, a.y: {}, b: {}}, pools: {q: {provider: simulated, capacity: {cpu: 2}, max_nodes: 2, boot_time: 20}}}
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 18, type: job.submit, name: w4, queue: a.y}
  - {at: 21, type: job.submit, name: w13, queue: a.y}
  - {at: 23, type: job.submit, name: w6, queue: b}
  - {at: 39, type: job.submit, name: w8}
  - {at: 40, type: job.submit, name: w9}
  - {at: 41, type: job.submit, name: w10, queue: a.x, priority: 3}
  - {at: 46, type: job.submit, name: w11, queue: a.x, priority: 5}
  - {at: 48, type: job.submit, name: w12, resources: {cpu: 2}, queue: b, priority: 4}
