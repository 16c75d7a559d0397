# By the time the slow nodes have booted, the quick one has too little life left, every time.
config: {pools: {p: {provider: simulated, capacity: {cpu: 2, memory: 8Gi, gpu: 2}, max_nodes: 2, boot_time: 20, idle_timeout: 20}, q: {provider: simulated, capacity: {cpu: 2, memory: 4Gi, gpu: 2}, lifetime: 40}}}
heartbeats: true
steps:
  - {at: 54, type: job.submit, name: w11, resources: {cpu: 2, gpu: 1}, count: 3, time_limit: 40}
