# Half-used cards have no room for a whole GPU, so its job reserves the card that clears first.
# A long share may still use the other card, and a short one the reserved card.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8, gpu: 2}}
  - {at: 1, type: job.submit, name: early, resources: {gpu: 0.7}, duration: 100, time_limit: 100}
  - {at: 2, type: job.submit, name: late, resources: {gpu: 0.6}, duration: 900, time_limit: 900}
  - {at: 3, type: job.submit, name: whole, resources: {gpu: 1}, duration: 10, time_limit: 10}
  - {at: 4, type: job.submit, name: long, array: 1-3, resources: {gpu: 0.2}, duration: 500, time_limit: 500}
  - {at: 5, type: job.submit, name: short, resources: {gpu: 0.3}, duration: 20, time_limit: 20}
  - at: 0
    type: expect
    within: 102
    facts:
      - {type: allocation.made, job: "long[1]", gpus: "1"}
      - {type: allocation.made, job: "long[2]", gpus: "1"}
      - {type: allocation.made, job: short, gpus: "0"}
      - {type: allocation.made, job: whole, gpus: "0"}
    never: [{type: allocation.made, job: "long[3]"}]
