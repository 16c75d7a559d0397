# A job that does not start in time is queued again with back-off, up to the limit.
config: {start_timeout: 5, max_start_failures: 3}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: stuck, resources: {cpu: 1}, duration: 1, start_delay: 60}
  - at: 0
    type: expect
    facts:
      - {type: job.deferred, reason: backoff}
      - {type: job.deferred, reason: backoff}
      - {type: job.finished, outcome: failed}
    never:
      - {type: allocation.started}
      - {type: node.held}
