"""Searches for ordering faults, by running many scenarios on the simulator and judging each run.

| Module        | Holds                                                        |
|---------------|--------------------------------------------------------------|
| campaign      | Many runs, with their totals and failures. Start here        |
| run           | One run, with every judge attached                           |
| judges/       | The tests that a run must pass, besides the checker's rules  |
| workload      | A seed's random cluster, jobs and requests                   |
| streams       | A workload of steady streams, which could starve large jobs  |
| shortages     | A workload of gangs under a lasting quota                    |
| short_tasks   | A workload of short tasks, which are sent ahead and recalled |
| workflows     | Throttles, conditions, checkpoints and notices for its jobs  |
| fixes         | Updates and retries of a workload's jobs                     |
| faults        | A seed's random faults                                       |
| dry_run       | A run without faults, which shows where to aim them          |
| seeded_random | The choices that a seed makes                                |
| interleavings | Every order of a scenario's concurrent inputs                |
| coverage      | The facts, reasons and faults that the runs did not reach    |
| shrinking     | Cutting a failed scenario down to the steps that it needs    |
| saving        | Writing a failure's log and its small scenario               |
| full/         | Runs of the workers' real I/O code, for `--full`             |
| parallel      | Spreading runs over processes                                |

`after_simulation` applies the judges for `rota simulate` and the pytest plugin.
"""
