"""The `slurm` back end, which makes a whole Slurm cluster one node and each job a Slurm job.

- `core` makes the decisions, and asks for the `calls` that `backend` carries out.
- `records` is what survives a restart, and `folders` keeps it on disk with the batch script.
- `site` describes Slurm's nodes, and `nice` turns Rota's priorities into nice values.
"""
