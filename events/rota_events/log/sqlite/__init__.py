"""The SQLite file in which a scheduler keeps its log.

- `database`: the tables, opening the file, and transactions.
- `file_system`: whether the file is on a network file system.
- `derived`: the stored form of snapshots and indexes.
- `reader`: `LogReader`, for records, snapshots and look-ups.
- `writer`: `LogWriter`, which holds the SQL of a commit.
- `async_writer`: the same writer behind aiosqlite, for the scheduler.
"""
