"""The server of `rota web`. It reads the log itself, so a page's questions never reach a scheduler.

- `app` has the routes, and `guards` refuses requests that lack the token or come from elsewhere.
- `queries` defines each route's parameters. `state_answers` answers those about one state, and
  `log_answers` those that read a stretch of the log, which `abandoning` can cut short.
- `open_log` gives any log snapshots and indexes, `points` finds a query's point in it, and
  `moments` keeps the last states in memory.
- `job_list` filters and sorts jobs, and `marks` finds violations and notable facts.
- `live` says what the server needs of a running cluster, and `output` reads jobs' output.
"""
