# Prometheus alerting rules for Rota. docs/how-to/monitor.md says what each one means.
# The label `namespace`, where Prometheus adds it, tells one cluster from another.
groups:
  - name: rota
    rules:
      - alert: RotaNoLeader
        expr: (count by (namespace) (rota_healthy) unless on (namespace) rota_epoch) or absent(rota_healthy)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler leads, or Prometheus cannot reach it.
          description: Running jobs go on, but no job starts. Run `rota doctor`.

      - alert: RotaNoQueueWatcher
        expr: count by (namespace) (rota_epoch) unless on (namespace) rota_submissions_in_hand
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No queue-watcher runs, or Prometheus cannot reach it.
          description: Submissions are stored, but do not become jobs. Start a queue-watcher.

      - alert: RotaWorkerUnhealthy
        expr: rota_problem == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The worker at {{ $labels.instance }} has a problem with: {{ $labels.part }}."
          description: Its /healthz says what is wrong, and `rota doctor` says how to fix it.

      - alert: RotaLeaderChangesOften
        expr: changes(max by (namespace) (rota_epoch)[30m:15s]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The scheduler has restarted or been replaced {{ $value }} times in 30 minutes."
          description: Read the schedulers' standard error, and look at their disks and at NATS.

      - alert: RotaCommitsSlow
        expr: rate(rota_commit_seconds_sum[5m]) / rate(rota_commit_seconds_count[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A commit takes {{ $value | humanizeDuration }} on average."
          description: Look at the scheduler's disk and, if there are standbys, at NATS.

      - alert: RotaNodeLost
        expr: rota_nodes{state="lost"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that are lost: {{ $value }}."
          description: "`rota nodes` names them. If one is gone for good, run `rota node remove`."

      - alert: RotaJobNeverFits
        expr: rota_waiting{cause="never-fits"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A job in the queue {{ $labels.queue }} is too large for every node or for a limit."
          description: It will not start unless something changes. `rota why` gives the reason.

      - alert: RotaJobsRequeuedOften
        # More than half of the attempts, and more than ten, end with the job back in its queue.
        expr: >-
          sum by (namespace) (increase(rota_unlocks_total[15m])) > 10 and
          sum by (namespace) (increase(rota_unlocks_total[15m]))
          > sum by (namespace) (increase(rota_locks_total[15m])) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most attempts end with their job queued again.
          description: "`rota history --type job.unlocked` shows the jobs and the reasons."

      - alert: RotaPoolBlocked
        expr: rota_pool_blocked == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} cannot get nodes."
          description: "`rota doctor` shows the provider's own error."

      - alert: RotaPolicyFailing
        expr: increase(rota_policy_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A scheduling policy of your own has failed.
          description: "`rota history --type policy.failed` shows the error."
