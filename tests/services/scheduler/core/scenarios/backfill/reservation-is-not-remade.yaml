# `wide` waits for the node that `narrow`, which is ahead of it, needs too. So it gets no
# reservation, not even when `last` gets one on nodes that `wide` could use.
config:
  queues: {x: {}, y: {}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}, labels: {a: "1", c: "1"}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 4}, labels: {a: "1", b: "1"}}
  - {at: 0, type: node.join, node: n3, capacity: {cpu: 4}, labels: {c: "1"}}
  - {at: 0, type: job.submit, queue: y, node: n1, resources: {cpu: 3}, duration: 9000, time_limit: 100h}
  - {at: 0, type: job.submit, queue: y, node: n2, resources: {cpu: 2}, duration: 100, time_limit: 200}
  - {at: 0, type: job.submit, queue: y, node: n3, resources: {cpu: 3}, duration: 9000, time_limit: 100h}
  - {at: 1, type: job.submit, name: first, queue: x, labels: {b: "1"}, resources: {cpu: 4}, duration: 10, time_limit: 20}
  - {at: 1, type: job.submit, name: narrow, queue: y, labels: {b: "1"}, resources: {cpu: 4}, duration: 10, time_limit: 20}
  - {at: 1, type: job.submit, name: wide, queue: y, labels: {a: "1"}, resources: {cpu: 4}, duration: 10, time_limit: 20}
  - {at: 1, type: job.submit, name: last, queue: y, labels: {c: "1"}, resources: {cpu: 4}, duration: 10, time_limit: 20}
  - {at: 0, type: expect, never: {type: job.unreserved}}
