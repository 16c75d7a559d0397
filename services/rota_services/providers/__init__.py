"""Making and ending the machines that pools ask for. Every queue-watcher's process hosts this."""
