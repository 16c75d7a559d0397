# A job that can never fit changes nothing, so nothing starts when it is submitted.
config: {queues: {a: {guaranteed: {cpu: 2}}, b: {}, c: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: full, queue: a, resources: {cpu: 4}, duration: 600, time_limit: 600}
  - {type: job.submit, name: single, queue: b, duration: 600, time_limit: 600}
  - {type: job.submit, name: pair, queue: b, resources: {cpu: 2}, duration: 600}
  - {type: job.submit, name: whole, queue: c, resources: {cpu: 4}, duration: 7200, time_limit: 7200}
  - {at: 600, type: job.submit, name: short, queue: c, duration: 600, time_limit: 600}
  - {at: 610, type: job.submit, name: poke, resources: {cpu: 999}}
  - {at: 605, type: expect, never: {type: job.locked}, within: 10}
