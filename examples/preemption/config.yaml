queues:
  default: {preempt_lower_priority: true, preempt_after: 0}
