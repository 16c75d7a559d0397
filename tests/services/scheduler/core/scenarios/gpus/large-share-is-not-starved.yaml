# With no time limits, a blocked share gets the emptiest card, and smaller shares keep to the other.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8, gpu: 2}}
  - {at: 1, type: job.submit, name: a, resources: {gpu: 0.7}, duration: 900}
  - {at: 2, type: job.submit, name: b, resources: {gpu: 0.4}, duration: 100}
  - {at: 3, type: job.submit, name: large, resources: {gpu: 0.9}, duration: 10}
  - {at: 4, type: job.submit, name: small, array: 1-2, resources: {gpu: 0.3}, duration: 500}
  - at: 0
    type: expect
    within: 103
    facts: [{type: allocation.made, job: large, gpus: "1"}]
    never: [{type: allocation.made, job: "small[2]"}]
