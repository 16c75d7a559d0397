# Each member needs room on one device, so three of 0.6 need a second node, and keep their devices.
# A limit counts only the sum.
config:
  queues: {default: {max: {gpu: 1.8}}}
  pools: {p: {provider: simulated, capacity: {cpu: 8, gpu: 2}, max_nodes: 3, boot_time: 10}}
steps:
  - {at: 0, type: job.submit, name: gang, count: 3, resources: {gpu: 0.6}, duration: 100}
  - {at: 1, type: job.submit, name: over, resources: {gpu: 0.1}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: gang, node: p-2, placeholder: true}
      - {type: job.finished, job: gang}
      - {type: allocation.made, job: over}
    never: [{type: node.requested, node: p-3}]
