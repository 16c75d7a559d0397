# A node falls silent. One job waits for it, one is replaced, and one stops itself.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 3}}
  - {at: 1, type: job.submit, name: waits, duration: 60}
  - {at: 1, type: job.submit, name: replaced, duration: 200, on_disconnect: replace}
  - {at: 1, type: job.submit, name: stops, duration: 200, on_disconnect: stop}
  - {at: 2, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 10, type: node.lose, node: n1}
  - {type: expect, never: node.lost, within: 29}
  - {type: node.return, node: n1, when: {type: node.lost, node: n1}, delay: 60}
  - {type: expect, facts: [{type: job.finished, job: waits, outcome: succeeded}]}
  - {type: expect, facts: node.returned}
