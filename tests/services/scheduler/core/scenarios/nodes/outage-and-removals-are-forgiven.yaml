# One outage of four nodes costs a gang one failure, and planned removals cost it none.
config: {max_node_failures: 2}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: n3, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n4, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n5, capacity: {cpu: 3}}
  - {at: 0, type: node.join, node: n6, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: n7, capacity: {cpu: 5}}
  - {at: 1, type: job.submit, name: gang, count: 2, on_disconnect: replace, duration: 1h}
  - {at: 60, type: node.lose, node: n1}
  - {at: 60, type: node.lose, node: n2}
  - {at: 65, type: node.lose, node: n3}
  - {at: 80, type: node.lose, node: n4}
  - {at: 10m, type: node.remove, node: n5}
  - {at: 20m, type: node.remove, node: n6, force: true}
  - {at: 0, type: expect, facts: {type: job.finished, job: gang, outcome: succeeded}}
