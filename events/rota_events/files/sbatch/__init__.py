"""Reading a script's `#SBATCH` lines, with the meanings that Slurm gives them.

- `options`: every option of `sbatch`, and what Rota does about each.
- `lines`: finds the lines, and splits them into options.
- `values`: times, sizes, arrays and file names as Slurm writes them.
- `translation`: the job's fields that the options stand for.
"""
