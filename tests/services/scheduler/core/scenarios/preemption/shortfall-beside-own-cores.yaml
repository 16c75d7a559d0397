# `a` is far above its guarantee of cores, which are idle anyway. It is still owed memory.
config: {queues: {a: {guaranteed: {cpu: 2, memory: 8Gi}}, b: {guaranteed: {cpu: 8, memory: 8Gi}}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 32, memory: 17Gi}}
  - {at: 0, type: job.submit, queue: a, name: busy, resources: {cpu: 10, memory: 1Gi}, duration: 1h}
  - {at: 1, type: job.submit, queue: b, name: hog, array: 0-3, resources: {cpu: 1, memory: 4Gi}, duration: 1h}
  - {at: 10, type: job.submit, queue: a, name: owed, array: 0-1, resources: {cpu: 2, memory: 4Gi}, duration: 1h}
  - {at: 0, type: expect, within: 1m, facts: {type: allocation.stopping, job: "hog[3]", law: shortfall}}
  - {at: 0, type: expect, within: 59m, never: {type: allocation.stopping, job: "hog[2]"}}
