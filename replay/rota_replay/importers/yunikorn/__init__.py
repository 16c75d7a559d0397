"""Reads Apache YuniKorn's scheduler log, its events and its queues.yaml.

An ask, which is a pod, is a job under its allocation key, and the job's name is its application's.

| Module        | Holds                                                                |
|---------------|----------------------------------------------------------------------|
| reader        | The choice between the log and the events, and reading them together |
| partition     | What asks, allocations and applications do, whichever file says so   |
| scheduler_log | The lines of the scheduler's log                                     |
| log_syntax    | Splitting those lines, and the messages that mean nothing here       |
| events        | The event records                                                    |
| event_syntax  | Finding the records in a batch or a stream                           |
| config        | queues.yaml, as a configuration of Rota's                            |
"""
