"""Preemption: stopping some jobs to make room for another.

`rules` says who may be preempted for whom. `planner` makes a plan for one job: it tries the nodes
that `candidates` offers, and has `victims` choose the fewest victims on each. `enforcement`
preempts for a queue's max rather than for a job.
"""
