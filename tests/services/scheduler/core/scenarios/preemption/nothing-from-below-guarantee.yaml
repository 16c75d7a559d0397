# A queue below its guarantee gives up nothing: not a job that holds none of what is guaranteed
# either, though that one would be the fewest victims.
config:
  queues:
    owed: {guaranteed: {cpu: 2}, preempt_after: 0}
    modest: {guaranteed: {gpu: 2}}
    greedy: {}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 5, gpu: 2}}
  - {at: 0, type: job.submit, name: train, resources: {cpu: 1, gpu: 1}, duration: 100, queue: modest}
  - {at: 0, type: job.submit, name: prepare, resources: {cpu: 2}, duration: 100, queue: modest}
  - {at: 0, type: job.submit, name: hog, resources: {cpu: 1}, duration: 100, queue: greedy, array: 1-2}
  - {at: 1, type: job.submit, name: claim, resources: {cpu: 2}, duration: 20, queue: owed}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: "hog[1]", reason: preempted}
    never:
      - {type: allocation.stopping, job: prepare}
