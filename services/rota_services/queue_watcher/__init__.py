"""The queue-watcher: hands on what waits in queues outside the log."""
