# A job leaves a costly node for a cheap one. The next job keeps the costly one up in any case.
config:
  pools:
    cheap: {provider: simulated, capacity: {cpu: 1}, price: 1, max_nodes: 1, boot_time: 20}
    costly: {provider: simulated, capacity: {cpu: 4}, price: 3, max_nodes: 1, idle_timeout: 1m}
steps:
  - {at: 0, type: job.submit, name: large, resources: {cpu: 4}, duration: 1}
  - at: 40
    type: together
    steps:
      - {type: job.submit, name: first, duration: 5}
      - {type: job.submit, name: second, duration: 5}
