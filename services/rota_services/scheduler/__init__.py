"""The scheduler makes every decision, and is the only writer of the log.

- `worker` joins the next two, as `rota scheduler` runs them.
- `replication` elects the leader, and keeps standbys' copies of the log.
- `server` drives the loop on a live bus, and answers queries. The simulator is the other driver.
- `loop` gathers inputs into decisions and says what to commit and send, with no I/O.
- `details` builds what `rota jobs` and `rota show` say of a job, for the server and for a log.
- `diagnosis` explains why a job waits.
- `core` makes one decision, as a pure function.
"""
