# At the provider's quota equals keep their locks, and take the room that comes free in order.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 2}, price: 1, max_nodes: 3, boot_time: 30, idle_timeout: 20}
steps:
  - {at: 0, type: provider.quota, nodes: 1}
  - {at: 1, type: job.submit, name: equal, resources: {cpu: 2}, duration: 100, array: 1-3}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: "equal[1]"}
      - {type: allocation.started, job: "equal[2]"}
      - {type: allocation.started, job: "equal[3]"}
    never:
      - {type: job.unlocked}
