"""Reads a log to answer questions about what happened. Nothing here changes a log.

- `time_travel` gives the state at any position, the facts about an id, and the origin of a fact.
  The other modules read a log through it.
- `history` lists the facts about one job, node, allocation, queue or pool, or about the
  whole cluster (`rota history`).
- `config_changes` says how a configuration differs from the one before it.
- `explain` says why a job waits and what set it back (`rota why`).
- `details` gives one job in full (`rota show`).
- `usage` sums what users or queues have used over a period (`rota usage`).
- `differences` says what changed between two positions (`rota replay --since`).
- `search` finds the first fact that matches a pattern (`rota replay --until`).
- `alignment` finds where two logs part (`rota log diff`).
- `tables` runs SQL over a log's facts (`rota log sql`).
- `traffic` puts the messages of a live cluster into words (`rota watch`).
- `decide` makes the recorded decisions again and compares them (`rota replay --decide`).
"""
