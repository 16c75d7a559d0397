# `spread` uses the plain nodes up first, however many cores the others have free.
config: {placement: spread}
steps:
  - {at: 0, type: node.join, node: big, capacity: {cpu: 64, memory: 256Gi}}
  - {at: 0, type: node.join, node: fpga, capacity: {cpu: 64, memory: 64Gi, fpga: 1}}
  - {at: 0, type: node.join, node: a, capacity: {cpu: 8, memory: 125Gi}}
  - {at: 0, type: node.join, node: b, capacity: {cpu: 8, memory: 128Gi}}
  - {at: 1, type: job.submit, name: work, array: 1-5, resources: {cpu: 4}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: "work[1]", node: b}
      - {type: allocation.made, job: "work[2]", node: a}
      - {type: allocation.made, job: "work[5]", node: big}
    never: [{type: allocation.made, node: fpga}]
