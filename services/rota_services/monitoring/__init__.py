"""A worker's health and metrics. Nothing here goes into the log, and no decision depends on it.

- `monitor` gathers them, and `scheduler_metrics` adds the scheduler's.
- `metrics` builds Prometheus's objects, and `server` answers /healthz and /metrics.
- `addresses` records where each worker listens, so that `rota doctor` can find it.
"""
