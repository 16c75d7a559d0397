"""The log: the SQLite file that a scheduler writes, and every form in which a log is read.

- `record` and `chain`: a record, and the hash chain that links records.
- `source`: opening the LOG that a command is given. Start here to read one.
- `about`: the facts about one job, node or other id.
- `citations`: the line of another scheduler's log that a fact comes from.
- `formats`: the readers of each format, and their registry.
- `sqlite`: the SQLite file's tables, reader and writers.
- `maintenance`: verifying, copying and archiving a log.
"""
