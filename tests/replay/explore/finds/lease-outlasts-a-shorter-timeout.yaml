# A node cut off under a long node_timeout keeps its long lease after the timeout is lowered.
config: {node_timeout: 120}
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: a, on_disconnect: stop, duration: 200}
  - {at: 2, type: node.lose, node: n1}
  - {at: 3, type: config.set, config: {node_timeout: 18}}
  - {at: 4, type: worker.crash}
  - {at: 150, type: node.return, node: n1}
