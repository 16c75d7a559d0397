# Jobs have asked for 4 cores with each GPU. So one that needs many goes where it strands no GPU.
steps:
  - {at: 0, type: node.join, node: tight, capacity: {cpu: 12, gpu: 2}}
  - {at: 0, type: node.join, node: roomy, capacity: {cpu: 48, gpu: 4}}
  - {at: 1, type: job.submit, name: usual, array: 1-2, resources: {cpu: 4, gpu: 1}, duration: 5}
  - {at: 10, type: job.submit, name: hungry, resources: {cpu: 12, gpu: 1}, duration: 5}
  - {at: 0, type: expect, facts: {type: allocation.made, job: hungry, node: roomy}}
