"""Preemption: stopping some jobs to make room for another.

`rules` says who may be preempted for whom, and `borrowers` finds the queues that are above their
guarantees. `preemptor` is what the placement pass calls. It has `planner` make a plan for one job,
which tries the nodes that `candidates` offers, and has `victims` choose the cheapest victims on
each. `shared_gpus` says which devices they must be on, and `clearable` which jobs need not try.
`enforcement` preempts for a queue's max rather than for a job.
"""
