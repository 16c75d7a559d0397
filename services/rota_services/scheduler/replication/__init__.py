"""Who leads, and where records become final when several schedulers share a log.

Two JetStream streams decide it, each appended to with the expected last sequence, so that of two
writers only one succeeds. We write no consensus of our own.

- The *seat* is a stream of one message, which names the leader. It gives a lease: a leader speaks
  only while it knows that nobody else can have taken the seat. That guards what is not logged,
  such as the answer to a heartbeat.
- The *log's stream* is the commit point under `--replicas`. It needs no clock: once a successor
  has appended, the earlier leader's appends fail.

`seats` and `frames` hold the rules, with no I/O. `alone` and `replicated` are the two ways to run.
"""
