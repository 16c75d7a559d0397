# A terminal waits for a node of Rota's own, holds up no other job, and goes with its client.
steps:
  - {at: 0, type: node.join, node: site, capacity: {cpu: 4}, labels: {slurm: "true"}}
  - {at: 1, type: job.submit, name: patient, terminal: true, duration: 5}
  - {at: 1, type: job.submit, name: gone, terminal: true}
  - {at: 2, type: job.submit, name: batch, duration: 1}
  - {at: 30, type: job.cancel, name: gone, abandoned: true}
  - {at: 60, type: node.join, node: n1, capacity: {cpu: 1}}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: batch, node: site}
      - {type: job.finished, job: gone, reason: "its terminal's client went away"}
      - {type: allocation.made, job: patient, node: n1}
