# A job that ends with the work on a costly node joins it, even while it boots. A longer one does
# not, unless the cheap pool is full.
config:
  pools:
    cheap: {provider: simulated, capacity: {cpu: 2}, price: 1, max_nodes: 1, boot_time: 1m}
    big: {provider: simulated, capacity: {cpu: 32}, price: 16, max_nodes: 1, boot_time: 1m}
steps:
  - {at: 0, type: job.submit, name: wide, resources: {cpu: 16}, duration: 1h, time_limit: 1h}
  - {at: 1, type: job.submit, name: short, resources: {cpu: 2}, duration: 30m, time_limit: 30m}
  - {at: 2, type: job.submit, name: long, resources: {cpu: 2}, duration: 9h, time_limit: 9h}
  - {at: 5m, type: job.submit, name: late, resources: {cpu: 2}, duration: 9h, time_limit: 9h}
  - {at: 0, type: expect, facts: {type: allocation.made, job: short, node: big-1}}
  - {at: 0, type: expect, facts: {type: allocation.made, job: long, node: cheap-1}}
  - {at: 0, type: expect, facts: {type: allocation.made, job: late, node: big-1}, within: 6m}
