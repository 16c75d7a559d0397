# A node ends with its lifetime before the job has stopped, and is lost. That counts against the job.
config: {pools: {p: {provider: simulated, capacity: {cpu: 1}, lifetime: 40}}}
steps:
  - {at: 1, type: job.submit, name: long, on_disconnect: stop, duration: 120, grace: 20, stop_delay: 30}
