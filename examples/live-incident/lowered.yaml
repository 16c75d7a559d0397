node_timeout: 3s
queues:
  research: {max: {cpu: 2}, enforce_max_after: 0}
  production: {guaranteed: {cpu: 4}, preempt_after: 0}
