"""Answers each kind of input with facts and a reply.

`routing` has the table from inputs to handlers. People's requests go to `submissions`,
`job_control`, `node_control` and `configuration`. Workers' news goes to `membership`, `reports`,
`providers` and `leadership`. `references` finds the jobs that a request names, and `rewinds` tells
whether a node knows more than the log.
`retry_plan` works out from the log what a retry must submit, `retries` submits that, and
`ownership` says who may change a job. `dependencies` makes new jobs wait for others.
"""
