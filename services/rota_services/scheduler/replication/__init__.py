"""Elects the leader, and replicates the log when several schedulers share it.

Two JetStream streams do this. Each is appended to with the expected last sequence, so that of two
writers only one succeeds, and Rota needs no consensus protocol of its own. The lease stream holds
one message, which names the leader. A leader sends nothing unless it knows that nobody else can
have taken the lease, which guards what is not logged, such as the answer to a heartbeat. The log
stream is the commit point under `--replicas`. It needs no clock: once a successor has appended, the
earlier leader's appends fail.

- `replicated` runs a scheduler with `--replicas`, as a standby and then as the leader. Failover is
  here.
- `standalone` runs a scheduler without `--replicas`.
- `follower` copies the log stream into a scheduler's own file.
- `stream_commit` commits the leader's records to the stream and then to its file.
- `renewer` takes the leader lease and keeps renewing it.
- `streams` wraps the JetStream calls.
- `lease` and `frames` hold the rules of the lease and of the log stream, with no I/O.
"""
