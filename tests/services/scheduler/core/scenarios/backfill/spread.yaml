# Spreading takes the emptiest node, and deals a gang out.
config: {placement: spread}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 4}}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 1}, duration: 10}
  - {at: 2, type: job.submit, name: b, resources: {cpu: 1}, duration: 10}
  - {at: 20, type: job.submit, name: gang, resources: {cpu: 1}, duration: 5, count: 2}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: b, node: n2}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: gang, node: n1}
      - {type: allocation.made, job: gang, node: n2}
