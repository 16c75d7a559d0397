# Lost, late and repeated messages change when things happen, and not what happens.
steps:
  - {at: 0, type: message.drop, message: join}
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 10, type: message.drop, message: order, node: n1, times: 3}
  - {at: 10, type: job.submit, name: a, duration: 10}
  - {type: message.delay, message: report, by: 20, when: allocation.started}
  - {at: 100, type: message.repeat, message: order, by: 15}
  - {at: 100, type: job.submit, name: b, duration: 10}
  - {type: expect, facts: {type: job.finished, job: b}, never: job.unlocked}
