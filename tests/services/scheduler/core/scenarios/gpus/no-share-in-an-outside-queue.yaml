# Slurm would choose the device itself, so a share stays off its node and blocks nobody.
steps:
  - {at: 0, type: node.join, node: site, capacity: {cpu: 8, gpu: 2}, labels: {rota/outside-queue: Slurm}}
  - {at: 1, type: job.submit, name: share, resources: {gpu: 0.25}, duration: 10}
  - {at: 2, type: job.submit, name: whole, resources: {gpu: 1}, duration: 10}
  - {at: 0, type: expect, facts: {type: job.finished, job: whole}, never: {type: job.locked, job: share}}
