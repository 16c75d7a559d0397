"""What users describe: jobs, configurations and amounts of resources.

| Module       | Holds                                                    |
|--------------|----------------------------------------------------------|
| spec         | A job as its user asked for it                           |
| config       | A cluster's queues, pools and settings                   |
| resources    | Arithmetic on amounts of resources                       |
| ranges       | The indexes of an array's tasks                          |
| references   | The ids and names by which people refer to jobs          |
| capabilities | What a node can do, as its labels say                    |
| node_memory  | Where a node's folder is, and what it has heard of a log |
| output_paths | The patterns in a job's `output` and `error`             |
| validation   | The checks of jobs and configurations                    |
| pool_options | The checks of what only a pool's provider reads          |
"""
