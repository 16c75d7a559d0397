# A gang that the quota cannot hold backs off, while a smaller gang and a single job go on.
config: {pools: {p: {provider: simulated, capacity: {cpu: 8}, max_nodes: 8, boot_time: 2m}}}
steps:
  - {at: 0, type: provider.quota, nodes: 2}
  - {at: 1, type: job.submit, name: wide, count: 3, resources: {cpu: 8}, duration: 1m}
  - {at: 40m, type: job.submit, name: pair, count: 2, resources: {cpu: 8}, duration: 1m}
  - {at: 50m, type: job.submit, name: single, resources: {cpu: 8}, duration: 1m}
  - {at: 1h, type: provider.quota}
  - {at: 0, type: expect, within: 44m, facts: {type: job.finished, job: pair}}
  - {at: 0, type: expect, within: 54m, facts: {type: job.finished, job: single}}
  - {at: 0, type: expect, within: 94m, facts: {type: job.finished, job: wide, outcome: succeeded}}
  - {at: 0, type: expect, never: {type: node.requested, node: p-25}}
