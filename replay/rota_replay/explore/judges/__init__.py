"""The judges, which test a simulated run in ways that the checker's rules cannot.

| Module      | Judges                                                             |
|-------------|--------------------------------------------------------------------|
| names       | Nothing: it lists every judge, and holds the exception they raise  |
| processes   | The log, against the processes that really ran                     |
| submissions | The log, against what submitters sent and were told                |
| times       | The times in the log, against the clocks                           |
| transitions | Each change of state, against the tables of life cycles            |
| scheduling  | That decisions are complete, promises kept, and no job starved     |
| ahead       | That tasks which were sent ahead are recalled when they should be  |
| progress    | That the workers do not go on for ever without getting anywhere    |
| waste       | How often a pool makes machines for a gang that never uses them    |
| at_rest     | What is left when the faults are over and nothing more will happen |
"""
