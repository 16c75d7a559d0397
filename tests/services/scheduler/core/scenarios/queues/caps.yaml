# A parent's max and cap on jobs bind its children; a user at their cap holds up nobody.
config:
  queues:
    lab: {max: {cpu: 4}, max_running: 3}
    lab.x: {user_max: {cpu: 2}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 16}}
  - {at: 0, type: job.submit, name: ann1, resources: {cpu: 2}, duration: 10, queue: lab.x, user: ann}
  - {at: 0, type: job.submit, name: ann2, resources: {cpu: 1}, duration: 10, queue: lab.x, user: ann}
  - {at: 1, type: job.submit, name: bob, resources: {cpu: 0.5}, duration: 20, queue: lab.x, user: bob, array: 1-3}
  - at: 0
    type: expect
    within: 9
    facts:
      - {type: allocation.started, job: "bob[2]"}
    never:
      - {type: allocation.started, job: ann2}
      - {type: allocation.started, job: "bob[3]"}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: ann2, outcome: succeeded}
