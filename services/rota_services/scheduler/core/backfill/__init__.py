"""Backfilling: later jobs may run around a blocked job, so long as they do not delay it.

`heads` keeps the blocked jobs that a pass has met. `reservations` decides which of them get room
set aside, and whom that binds, by the rules in `precedence` and `patience`. For each, `planning`
has `reserved_nodes` choose its nodes, and `windows` work out when it can start there and what is
spare until then. `promises` logs that time, with the cause if it has moved.
"""
