# The wall clock leaps over the grace of a `stop` job on a silent node, while the job still runs.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: a, on_disconnect: stop, duration: 80, stop_delay: 30}
  - {at: 2, type: node.lose, node: n1}
  - {at: 34, type: clock.jump, by: 60}
  - {at: 60, type: node.return, node: n1}
