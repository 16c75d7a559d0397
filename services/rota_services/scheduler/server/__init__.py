"""Runs the scheduler on a live bus.

- `shell` is the entry point. It drives the loop: reads the clocks, commits and sends.
- `inbox` decodes the messages that arrive, and queues them within bounds.
- `publish_lease` admits test events, from one `rota publish` at a time.
- `terminal_leases` cancels the jobs of `rota shell` whose clients have gone.
- `interim` answers heartbeats during a long decision.
- `fatal_submissions` finds a submission that keeps killing the scheduler.
- `commit` makes a record durable.
- `fact_feed` publishes each committed fact on a subject of its own.
- `answers` answers queries, with the help of `lookups` for jobs and `views` for the rest.
- `waits` keeps the waits that are open, and answers them as their jobs finish.
"""
