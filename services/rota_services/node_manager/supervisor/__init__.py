"""The supervisor: a small process that is the parent of a node's jobs and outlives its manager.

Only a parent learns an exit code, so the parent must be the part that has no reason to crash or to
be upgraded. It has one thread, talks to nothing but a private socket, and imports all its code as
it starts. It keeps the timers that must fire while the node-manager is dead. It exits when it has
no manager and nothing runs.

- `client` is the node-manager's side, and `protocol` is what the two say to each other.
- `__main__` is the supervisor's loop, and `jobs` takes each job through its stages.
- `ends` says how a job ended.
- `spawn` starts processes, `groups` signals and finds them, and `meter` measures containers.
- `relay` carries jobs' output from their pipes to their files.
- `journal` records the jobs for the next supervisor.
"""
