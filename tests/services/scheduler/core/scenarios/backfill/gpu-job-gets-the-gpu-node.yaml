# CPU tasks that can run elsewhere leave the GPU node to the later job that cannot.
steps:
  - {at: 0, type: node.join, node: cpu1, capacity: {cpu: 8}}
  - {at: 0, type: node.join, node: gpu1, capacity: {cpu: 8, gpu: 4}}
  - {at: 1, type: job.submit, name: prep, array: 0-7, resources: {cpu: 4}, duration: 1h, time_limit: 1h}
  - {at: 60, type: job.submit, name: train, resources: {cpu: 1, gpu: 4}, duration: 1h, time_limit: 1h}
  - {at: 0, type: expect, facts: {type: allocation.started, job: train}, within: 61m}
