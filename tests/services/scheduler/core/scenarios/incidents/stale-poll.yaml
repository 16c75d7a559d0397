# Arvados 12891: a poll that began before the start is no proof of absence, and a cancel opens with
# TERM.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: node.poll, node: n1, takes: 5}
  - {at: 2, type: job.submit, name: new, resources: {cpu: 1}, duration: 50, stop_delay: 99}
  - {at: 10, type: job.cancel, name: new}
  - at: 0
    type: expect
    facts:
      - {type: node.observed}
      - {type: allocation.signalled, signal: TERM}
      - {type: allocation.signalled, signal: KILL}
    never:
      - {type: allocation.released, reason: missing}
