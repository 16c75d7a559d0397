# Sets the job's variables, and becomes its command. The settings come before this text.

[ -z "$rota_unset" ] || unset $rota_unset
if [ "$rota_env_file" ]; then
  rota_set() { export "$1=$2"; }
  rota_read_env_file "$rota_env_file"
fi

if [ "$rota_slurm" ]; then
  # Under a real Slurm its own id stays, or `scancel $SLURM_JOB_ID` would hit another job.
  export SLURM_JOB_ID="${SLURM_JOB_ID:-$rota_job_number}"
  export SLURM_JOBID="$SLURM_JOB_ID" SLURM_TASK_PID=$$
  export SLURMD_NODENAME="${SLURMD_NODENAME:-$rota_host}"
  export SLURM_JOB_NODELIST="${SLURM_JOB_NODELIST:-$SLURMD_NODENAME}"
  export SLURM_NODELIST="$SLURM_JOB_NODELIST"
  [ -z "$CUDA_VISIBLE_DEVICES" ] || export SLURM_JOB_GPUS="$CUDA_VISIBLE_DEVICES"
  # `#!/bin/bash -l` may set PATH anew, and reads BASH_ENV after it has.
  export ROTA_BASH_ENV="$BASH_ENV" BASH_ENV="$rota_dir/bash_env"
  export PATH="$rota_dir/bin:$PATH"
  [ -z "$rota_steps" ] || . "$rota_dir/member"
fi

# A TERM that came as this process was being made has reached only launch.sh.
[ ! -e "$rota_dir/stopping" ] || exit 143

if [ -e "$rota_dir/script" ]; then
  if [ ! -x "$rota_dir/script" ]; then
    printf 'rota: no program may run in %s; give the node another TMPDIR\n' "$rota_dir" >&2
    exit 126
  fi
  shift
  exec "$rota_dir/script" "$@"
fi
exec "$@"
