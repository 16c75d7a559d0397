# A job behind a head that wants other nodes gets a reservation of its own.
steps:
  - {at: 0, type: node.join, node: g1, capacity: {cpu: 4, gpu: 1}}
  - {at: 0, type: node.join, node: c1, capacity: {cpu: 16}}
  - {at: 0, type: job.submit, name: train, array: 0-3, resources: {cpu: 4, gpu: 1}, duration: 1h, time_limit: 1h}
  - {at: 0, type: job.submit, name: first, resources: {cpu: 8}, duration: 30m, time_limit: 30m}
  - {at: 1, type: job.submit, name: wide, resources: {cpu: 16}, duration: 10m, time_limit: 10m}
  - {at: 2, type: job.submit, name: sweep, array: 0-5, resources: {cpu: 8}, duration: 1h, time_limit: 1h}
  - {at: 0, type: expect, facts: {type: allocation.started, job: wide}, within: 61m}
