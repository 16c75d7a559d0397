# The first join arrives after the one that brought a new capacity.
heartbeats: true
steps:
  - {at: 35, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 64, type: node.resize, node: n1, capacity: {cpu: 4}}
  - {at: 14, type: message.storm, for: 30, delayed: 30, by: 40, seed: 26}
  - {at: 34, type: worker.crash, down_for: 35}
