# A share lies on one device, and fills the fullest that has room. Parts of two devices do not add up.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8, gpu: 2}}
  - {at: 1, type: job.submit, name: a, resources: {gpu: 0.6}, duration: 100}
  - {at: 2, type: job.submit, name: b, resources: {gpu: 0.7}, duration: 200}
  - {at: 3, type: job.submit, name: c, resources: {gpu: 0.1}, duration: 300}
  - {at: 4, type: job.submit, name: d, resources: {gpu: 0.5}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: c, gpus: "1"}
      - {type: job.finished, job: a}
      - {type: allocation.made, job: d, gpus: "0"}
