# Stands in for `scontrol` and `scancel`. A real one would take the job's number for a job of Slurm's.

if [ "${0##*/} $1" = "scontrol show" ]; then
  case $2 in
    hostname | hostnames)
      set -f
      IFS=,
      printf '%s\n' ${3:-$SLURM_JOB_NODELIST}
      exit
      ;;
  esac
fi
if [ "${0##*/} $1" = "scontrol requeue" ] && [ "$rota_requeue_on" ]; then
  case $2 in
    "$SLURM_JOB_ID" | "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID")
      true >"$rota_dir/requeue" && kill -ALRM "$ROTA_LAUNCHER_PID"
      exit
      ;;
  esac
fi
printf 'rota: `%s %s` is not available: this job is %s of Rota, so use `rota`\n' "${0##*/}" "$1" "$ROTA_JOB" >&2
exit 1
