"""Runs a job's script, reads its `env_file`, and copies its output to `output` and `error`.

All of that must happen with the job's own rights, on whichever machine or in whichever container
the job runs. So it is done by POSIX shell scripts, which wrap the job's command and need nothing
of Rota's there. A job that uses none of these fields is not wrapped.

- `wrapping`: builds the wrapped command.
- `slurm_variables`: the `SLURM_*` variables of a script that was written for Slurm.
- `launch.sh`: the job's first process. It copies the output, and waits for `start.sh`.
- `start.sh`: sets the job's variables, with `env_file.sh`, and becomes the job's command.
- `srun.sh`, `step.sh`, `member.sh` and `scontrol.sh`: what stands in for Slurm's commands.

The job's variables are the scripts' too, so the scripts name their own `rota_...`.
"""
