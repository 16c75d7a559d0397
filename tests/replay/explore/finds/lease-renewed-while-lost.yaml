# A node with a slow clock gets one heartbeat through just after it is declared silent.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: node.drift, node: n1, speed: 90}
  - {at: 1, type: job.submit, name: a, on_disconnect: stop, duration: 200}
  - {at: 2, type: message.drop, message: heartbeat, times: 4}
  - {at: 2, type: message.delay, message: heartbeat, by: 3}
  - {at: 32, type: node.lose, node: n1}
  - {at: 100, type: node.return, node: n1}
