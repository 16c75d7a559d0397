# An hour on a shared cluster: a sweep borrows every idle core, the other queues take theirs back,
# a gang trains, and one node is swapped for another.
#   rota simulate examples/shared-cluster.yaml --log hour.db && rota report hour.db -o hour.html
config:
  queues:
    analytics: {guaranteed: {cpu: 8}, max: {cpu: 48}}
    production: {guaranteed: {cpu: 24}, preempt_after: 30s, preempt_lower_priority: true}
    research: {guaranteed: {cpu: 32}, preempt_after: 1m}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 16}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 16}}
  - {at: 0, type: node.join, node: n3, capacity: {cpu: 16}}
  - {at: 0, type: node.join, node: n4, capacity: {cpu: 16}}
  - {at: 0, type: job.submit, name: index, queue: production, resources: {cpu: 8}, duration: 14m, start_delay: 30s}
  - {at: 30s, type: job.submit, name: notebook, queue: research, resources: {cpu: 4}, duration: 52m, preemptible: false}
  - {at: 1m, type: job.submit, name: tokenize, queue: research, resources: {cpu: 4}, duration: 9m, start_delay: 20s}
  - {at: 2m, type: job.submit, name: sweep, queue: analytics, array: 0-27, resources: {cpu: 4}, duration: 11m, start_delay: 20s, stop_delay: 50s, grace: 1m}
  - {at: 6m, type: job.submit, name: etl, queue: production, resources: {cpu: 12}, duration: 12m, start_delay: 30s}
  - {at: 16m, type: job.submit, name: train, queue: research, count: 3, resources: {cpu: 8}, duration: 21m, start_delay: 90s}
  - {at: 17m, type: job.submit, name: evaluate, queue: research, after: [train], array: 0-3, resources: {cpu: 4}, duration: 7m, start_delay: 20s}
  - {at: 23m, type: job.submit, name: backfill, queue: production, array: 0-2, resources: {cpu: 4}, duration: 16m, stop_delay: 40s, grace: 1m}
  - {at: 28m, type: job.submit, name: hotfix, queue: production, priority: 9, resources: {cpu: 12}, duration: 6m, start_delay: 20s}
  - {at: 38m, type: node.join, node: n5, capacity: {cpu: 16}}
  - {at: 41m, type: node.drain, node: n2}
  - {at: 44m, type: node.remove, node: n2}
  - {at: 46m, type: job.submit, name: publish, queue: production, resources: {cpu: 8}, duration: 10m, start_delay: 30s}
