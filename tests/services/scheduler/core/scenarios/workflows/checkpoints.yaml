# A requeue spends no retry, and the job that asks too often fails. Each end has one notice.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: saves, duration: 55, time_limit: 60, signal: USR1@10,
     requeue_on: 85, checkpoints: 2, stop_delay: 2, notify: tell}
  - {at: 2, type: job.submit, name: loops, duration: 1, exit_code: 85, requeue_on: 85,
     max_requeues: 1, notify: tell}
  - {at: 200, type: job.submit, name: on-term, count: 2, duration: 99, time_limit: 5,
     requeue_on: 143, max_requeues: 1}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: loops, outcome: failed}
      - {type: job.finished, job: rota-notice, outcome: succeeded}
      - {type: allocation.warned, job: saves}
      - {type: job.unlocked, job: saves, spends: requeue}
      - {type: job.finished, job: saves, outcome: succeeded}
      - {type: job.unlocked, job: on-term, spends: requeue}
