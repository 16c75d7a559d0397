# With heartbeats, all three workers are paused, cut off and killed, and each job still runs once.
config: {pools: {p: {provider: simulated, capacity: {cpu: 2}, idle_timeout: 5}}}
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: node.drift, node: n1, speed: 50}
  - {at: 1, type: append.fail, stored: true, down_for: 1}
  - {at: 1, type: job.submit, name: a, duration: 5}
  - {at: 10, type: node.pause, node: n1, for: 10}
  - {at: 30, type: worker.pause, worker: queue-watcher, for: 3}
  - {at: 30, type: append.delay, by: 2}
  - {at: 30, type: job.submit, name: b, duration: 50}
  - {at: 40, type: bus.outage, for: 45}
  - {at: 90, type: job.submit, name: c, resources: {cpu: 2}, duration: 10}
  - {at: 95, type: provider.reclaim, node: p-1}
  - {at: 150, type: clock.jump, by: 1000}
  - {at: 150, type: node.hold, node: n1}
  - {at: 150, type: node.drain, node: n1}
  - {at: 150, type: inputs.reorder, order: [2, 1]}
  - {at: 160, type: message.storm, for: 1h, dropped: 100}
  - {at: 200, type: faults.end}
