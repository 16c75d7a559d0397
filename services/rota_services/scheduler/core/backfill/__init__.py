"""Backfilling: later jobs may run around a blocked job, so long as they do not delay it.

`reservations` chooses the nodes that the blocked job waits for, and `windows` says what later jobs
may take meanwhile.
"""
