"""Says what room there is. Nothing here emits a fact.

`eligibility` says which nodes a job may use at all, and `node_index` which of them have room now,
with the help of `by_free_capacity`. `node_types` says whether two jobs want the same nodes.
`devices` knows a node's room GPU by GPU, and `scarcity` which room is worth sparing. `limits` has
the caps of queues and users, `shares` their fair shares, and `forecast` the room that time limits
will free. `lines` indexes the waiting jobs by what they want, and `share_order` by their shares.
"""
