"""Reading real clusters' histories as workloads for the simulator.

- `reading`: telling which kind a file is, and turning a trace into a scenario. Start here.
- `model`: `Trace`, and the rules for which rows become jobs.
- `swf`: the Standard Workload Format.
- `sacct` and `table`: Slurm's accounting records, and splitting their lines into cells.
- `sacct_json`: the same records, as `sacct --json` writes them.
"""
