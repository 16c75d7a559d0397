# A job spares the large-memory node only as long as it would keep that node from others.
steps:
  - {at: 0, type: node.join, node: big, capacity: {cpu: 2, memory: 64G}}
  - {at: 0, type: node.join, node: small, capacity: {cpu: 2, memory: 16G}}
  - {at: 0, type: job.submit, name: long, node: small, resources: {cpu: 2}, duration: 200h, time_limit: 200h}
  - {at: 0, type: job.submit, name: hog, array: 0-2, resources: {cpu: 1, memory: 20G}, duration: 100, time_limit: 100}
  - {at: 1, type: job.submit, name: wide, resources: {cpu: 2}, duration: 60, time_limit: 60}
  - {at: 2, type: job.submit, name: later, array: 0-1, resources: {cpu: 1, memory: 20G}, duration: 500, time_limit: 500}
  - {at: 2, type: expect, within: 200, facts: [{type: allocation.started, job: wide}]}
