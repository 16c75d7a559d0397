"""Starts the workers, in each of the ways that Rota offers.

- `worker` is what one worker's process does around its work.
- `in_process` runs all three in one event loop, for `rota run`.
- `up` runs them as processes, for `rota up`. It uses `children` to keep them running, `nats_server`
  for the server, `local_nodes` for its nodes, and `pool_jobs` as it stops.
- `down` stops a `rota up` from another terminal.
- `cluster_calls` and `watcher_check` ask how a cluster that starts or stops is getting on.
- `backup` copies what a head needs to start again elsewhere.
"""
