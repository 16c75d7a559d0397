# A look that began before the job started, or that failed, is no proof that the job is gone.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0.1, type: node.poll, node: n1, takes: 0.3}
  - {at: 0.2, type: job.submit, name: a, duration: 0.6}
  - {type: expect, never: {type: allocation.released, reason: missing}}
  - {at: 0.5, type: node.poll, node: n1, ok: false}
