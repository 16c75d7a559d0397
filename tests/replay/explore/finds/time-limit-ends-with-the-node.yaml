# A job that was slow to stop at its time limit ran again for free when its node expired.
heartbeats: true
steps:
  - {at: 31, type: config.set, config: {pools: {p: {provider: simulated, capacity: {cpu: 2, memory: 2Gi, gpu: 2}, lifetime: 40}}}}
  - {at: 365, type: job.submit, name: w8, time_limit: 40, stop_delay: 30}
