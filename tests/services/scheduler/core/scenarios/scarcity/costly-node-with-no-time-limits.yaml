# Where no time limit tells how long a node stays, a job compares the price of its part of it.
config:
  placement: spread
  pools:
    cpu: {provider: simulated, capacity: {cpu: 8}, price: 1, max_nodes: 4, boot_time: 1m}
    gpu: {provider: simulated, capacity: {cpu: 32, gpu: 8}, price: 30, boot_time: 1m}
steps:
  - {at: 0, type: job.submit, name: train, resources: {cpu: 8, gpu: 8}, duration: 10m}
  - {at: 5m, type: job.submit, name: tiny, duration: 48h}
  - {at: 0, type: expect, facts: {type: allocation.made, job: tiny, node: cpu-1}}
