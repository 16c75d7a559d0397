"""The vocabulary: inputs, facts, the state they fold into, the log and the bus.

| Module                     | Holds                                                          |
|----------------------------|----------------------------------------------------------------|
| inputs, facts              | What the scheduler is asked or told, and what it makes of that |
| vocabulary                 | The words that the fields of facts may hold                    |
| model                      | Jobs, configurations and amounts, as users describe them       |
| state                      | The cluster as of one fact, and the fold that makes it         |
| policies                   | The orders in which a queue's jobs may be served               |
| log                        | The log's file, and every form in which a log is read          |
| protocol, bus              | What clients and workers send each other, and what carries it  |
| files                      | The readers of the files that people write                     |
| times, clocks, clock_steps | Units of time, the machine's clocks, and their being set       |
| folder, locks, ulimits     | A cluster's folder, file locks, and this process's limits      |
| garbage                    | When Python's garbage collector runs                           |
| errors, version, moved     | Errors for people, Rota's version, and released import paths   |
"""

from rota_events.moved import keep_old_paths

keep_old_paths()
