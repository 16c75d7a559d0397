"""Reads Slurm's slurmctld.log, its job completion file and its slurm.conf.

A job or an array's task is a job, under Slurm's id such as `12` or `10_3`. Its queue is its
partition.

| Module         | Holds                                                       |
|----------------|-------------------------------------------------------------|
| reader         | The choice between the two logs, and reading them together  |
| jobs           | What jobs do, whichever file says so                        |
| controller_log | The lines of slurmctld.log                                  |
| completions    | The records of jobcomp/filetxt                              |
| job_index      | What the files say of each job, sorted and kept on disk     |
| nodes          | Lists of hosts, and the nodes in slurm.conf                 |
"""
