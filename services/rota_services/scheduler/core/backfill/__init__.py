"""Backfilling: later jobs may run around a blocked job, so long as they do not delay it.

`reservations` decides which blocked jobs get room set aside, and whom that binds, by the rules in
`precedence` and `patience`. `reserved_nodes` chooses a job's nodes, `windows` works out when it can
start there and what is spare until then, and `promises` logs that time, with the cause if it has
moved.
"""
