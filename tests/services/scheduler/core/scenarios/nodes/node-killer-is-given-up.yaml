# Silence and a reboot that forgets the job both count, whatever retries the job has left.
config: {max_node_failures: 3}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n3, capacity: {cpu: 3}}
  - {at: 0, type: node.join, node: n4, capacity: {cpu: 4}}
  - {at: 1, type: job.submit, name: killer, retries: 9, duration: 1h}
  - {at: 1m, type: node.lose, node: n1}
  - {at: 2m, type: node.reboot, node: n2, down_for: 5}
  - {at: 3m, type: node.lose, node: n3}
  - {at: 0, type: expect, facts: {type: job.finished, job: killer, outcome: failed}}
  - {at: 0, type: expect, never: {type: allocation.made, node: n4}}
