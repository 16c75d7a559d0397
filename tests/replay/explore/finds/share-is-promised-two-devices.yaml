# A share fits on the device that is free now, and beside a reserved share, but not in both at once.
config: {patience: 1s, queues: {a: {}, b: {}, c: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4, gpu: 1}}
  - {at: 1, type: job.submit, name: long, queue: a, resources: {cpu: 1, gpu: 0.6}, duration: 29, time_limit: 30}
  - {at: 1, type: job.submit, name: short, queue: b, resources: {cpu: 1, gpu: 0.3}, duration: 9, time_limit: 10}
  - {at: 2, type: job.submit, name: first, queue: a, resources: {cpu: 1, gpu: 0.6}, duration: 5, time_limit: 30}
  - {at: 3, type: job.submit, name: second, queue: b, resources: {cpu: 1, gpu: 0.3}, duration: 5, time_limit: 30}
  - {at: 5, type: job.submit, name: third, queue: c, resources: {cpu: 9}, duration: 1}
  - {at: 20, type: job.submit, name: later, queue: c, resources: {cpu: 9}, duration: 1}
