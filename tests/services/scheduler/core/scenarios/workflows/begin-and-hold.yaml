# When the clock is set, a delay keeps its length and a date stays the date.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: first, duration: 5}
  - {at: 1, type: job.submit, name: delayed, after: first, begin: 100s, duration: 1}
  - {at: 1, type: job.submit, name: dated, begin: "1970-01-01T00:02:00Z", duration: 1}
  - {at: 1, type: job.submit, name: held, hold: true, duration: 1}
  - {at: 10, type: clock.jump, by: 60}
  - {at: 20, type: worker.crash}
  - {at: 200, type: job.resume, name: held}
  - at: 0
    type: expect
    facts:
      - {type: job.locked, job: dated}
      - {type: job.locked, job: delayed}
      - {type: job.locked, job: held}
