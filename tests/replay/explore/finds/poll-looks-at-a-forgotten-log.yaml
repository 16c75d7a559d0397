# A poll began while the log was on a branch that it then forgot, and counted by that branch.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: w1, array: 0-2, on_disconnect: replace}
  - {at: 18, type: job.submit, name: w5, array: 0-3, time_limit: 20, grace: 20, on_disconnect: replace, stop_delay: 30}
  - {at: 1, type: message.drop, times: 10, message: heartbeat}
  - {at: 58, type: node.lose, node: n2}
  - {at: 88.168863, type: log.rewind, for: 15}
  - {at: 95.691743, type: node.poll, node: n2, takes: 15}
  - {at: 108, type: node.return, node: n2}
