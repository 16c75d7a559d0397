# `b` has borrowed cores, but the GPU that `a` also lacks is one that `b` is guaranteed.
config: {queues: {a: {guaranteed: {cpu: 4, gpu: 1}}, b: {guaranteed: {cpu: 1, gpu: 2}}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8, gpu: 2}}
  - {at: 1, type: job.submit, queue: b, name: train, array: 0-1, resources: {cpu: 4, gpu: 1}, duration: 1h}
  - {at: 10, type: job.submit, queue: a, name: owed, resources: {cpu: 2, gpu: 1}, duration: 10m}
  - {at: 0, type: expect, never: {type: allocation.stopping, reason: preempted}}
