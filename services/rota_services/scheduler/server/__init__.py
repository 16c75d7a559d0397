"""Runs the scheduler on a live bus.

- `shell` is the entry point. It reads the clocks, commits records and sends messages.
- `inbox` decodes the messages that arrive, and queues them within bounds.
- `publish_lease` admits test events, from one `rota publish` at a time.
- `commit` makes a record durable.
- `answers` answers queries, with the help of `lookups` for jobs and `views` for the rest.
"""
