"""What can be learned from a log, and the simulator.

| Module           | Holds                                                         |
|------------------|---------------------------------------------------------------|
| check            | The checker, and its rules                                    |
| inspect, wording | Answers to questions about a log, and each fact in words      |
| web              | The page of `rota web` and `rota report`                      |
| transform        | Redaction, shrinking, and the scenario of a stretch of a log  |
| importers        | The readers of other schedulers' logs                         |
| scenario, traces | Stories of fake nodes and jobs, and other clusters' workloads |
| simulator        | The workers' cores on a virtual clock                         |
| whatif, explore  | A log's jobs under other settings, and the search for faults  |
| publish          | A scenario played against a live cluster                      |
"""

from rota_events.moved import keep_old_paths

keep_old_paths()
