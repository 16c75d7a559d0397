"""Moves jobs, nodes and pools from one state to the next, by emitting the facts for it.

`dispatch` starts an attempt, `gangs` turns its placeholders into members, and `attempts` ends it.
`arrays` introduces tasks, and `ahead` follows those that are sent ahead. `readiness` defers jobs
and makes them ready, `priorities` changes their priorities, and `notices` tells of their ends.
`nodes` takes nodes out of the cluster, and `pools` blocks and unblocks pools.
"""
