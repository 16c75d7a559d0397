# After a failed start, a job avoids its only usable node for one that is past its lifetime.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4, memory: 8Gi}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 4, memory: 2Gi}, lifetime: 40}
  - {at: 22, type: job.submit, name: w6, start_delay: 20}
  - {at: 57, type: config.set, config: {start_timeout: 15}}
  - {at: 7.5, type: bus.outage, for: 60}
