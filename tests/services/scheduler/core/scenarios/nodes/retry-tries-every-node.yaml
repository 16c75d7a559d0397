# Retries go round all the nodes, and do not alternate between the two that packing prefers.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n3, capacity: {cpu: 3}}
  - {at: 1, type: job.submit, name: work, retries: 3, backoff: 0, duration: 1, exit_code: 1}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, node: n1, token: 1}
      - {type: allocation.made, node: n2, token: 2}
      - {type: allocation.made, node: n3, token: 3}
      - {type: allocation.made, node: n1, token: 4}
