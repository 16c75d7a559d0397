"""Decides which waiting jobs start, and where.

`placement_pass` is the entry point. It serves `claims` first, and then takes jobs in the order that
`ordering` gives among the lines, and `cursor` within each. It opens with a `streak` of jobs that
plainly fit, and behind a blocked job it looks only at `backfill_candidates`. `budget` bounds what
it starts at one instant. `verdicts` says of each job whether it can start and why not, with the
help of `node_choice` for the nodes that exist and `scale_up` for those that a pool could add.
`costs` tells both which nodes are too costly for a job. `ahead` then sends short tasks ahead of
free slots.
"""
