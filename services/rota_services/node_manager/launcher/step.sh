# Starts one node's tasks of a step: $rota_count of them, numbered from $rota_first.

# Leaves in $rota_path the file name $1, with Slurm's patterns filled in.
rota_fill() {
  rota_path= rota_rest=$1
  while [ "$rota_rest" != "${rota_rest#*%}" ]; do
    rota_path=$rota_path${rota_rest%%\%*} rota_rest=${rota_rest#*%}
    rota_digits=${rota_rest%%[!0-9]*}
    rota_rest=${rota_rest#"$rota_digits"}
    case $rota_rest in
      %*) rota_value=% ;;
      j*) rota_value=$SLURM_JOB_ID ;;
      J*) rota_value=$SLURM_JOB_ID.$SLURM_STEP_ID ;;
      A*) rota_value=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID} ;;
      a*) rota_value=${SLURM_ARRAY_TASK_ID:-4294967294} ;;
      s*) rota_value=$SLURM_STEP_ID ;;
      t*) rota_value=$SLURM_PROCID ;;
      n*) rota_value=$SLURM_NODEID ;;
      N*) rota_value=$SLURMD_NODENAME ;;
      u*) rota_value=$SLURM_JOB_USER ;;
      x*) rota_value=$SLURM_JOB_NAME ;;
      *) rota_path=$rota_path%$rota_digits; continue ;;
    esac
    case $rota_rest in [jAastn]*) rota_value=$(printf "%0${rota_digits}d" "$rota_value") ;; esac
    rota_path=$rota_path$rota_value rota_rest=${rota_rest#?}
  done
  rota_path=$rota_path$rota_rest
}

# Becomes this node's task number $1, which runs the rest of the arguments.
rota_task() {
  export SLURM_LOCALID="$1" SLURM_PROCID=$((rota_first + $1))
  if [ "$rota_devices" ]; then
    rota_visible= rota_position=0
    for rota_each in $rota_devices; do
      if [ -z "$rota_gpus_per_task" ] || [ $((rota_position / rota_gpus_per_task)) = "$1" ]; then
        rota_rest=$SLURM_JOB_GPUS
        while [ $((rota_each -= 1)) -ge 0 ]; do rota_rest=${rota_rest#*,}; done
        rota_visible=$rota_visible,${rota_rest%%,*}
      fi
      rota_position=$((rota_position + 1))
    done
    export CUDA_VISIBLE_DEVICES="${rota_visible#,}"
  fi
  if [ "$rota_output" ]; then rota_fill "$rota_output"; exec >>"$rota_path" 2>&1; fi
  if [ "$rota_error" ]; then rota_fill "$rota_error"; exec 2>>"$rota_path"; fi
  shift
  trap - TERM $rota_signals
  exec $rota_background /bin/sh -c 'export SLURM_TASK_PID=$$; exec "$@"' srun "$@"
}

rota_labelled() {
  while IFS= read -r rota_line || [ "$rota_line" ]; do printf '%s: %s\n' "$1" "$rota_line"; done
}

# Runs the task, stops it when the step is told to stop, and leaves its exit code.
rota_watch_task() {
  rota_task "$@" <&5 5<&- 6>&- &
  rota_pid=$!
  (
    trap - TERM
    until : "$rota_step"/*; [ -e "$rota_step/stop" ]; do command -p sleep 1; done
    kill -TERM "$rota_pid"
    command -p sleep "$rota_grace"
    kill -KILL "$rota_pid"
  ) >/dev/null 2>&1 5<&- 6>&- &
  wait "$rota_pid" 2>/dev/null
  rota_code=$?
  kill -KILL $! 2>/dev/null
  wait $! 2>/dev/null
  echo "$rota_code" 2>/dev/null >"$rota_step/code-$((rota_first + $1))"
}

# Only the step's first task reads its input.
rota_run_tasks() {
  trap '' TERM $rota_signals
  exec 5<&0
  rota_local=0
  while [ "$rota_local" -lt "$rota_count" ]; do
    rota_id=$((rota_first + rota_local))
    [ "$rota_id" = 0 ] || exec 5</dev/null
    (
      if [ "$rota_label" ]; then
        { rota_watch_task "$rota_local" "$@" 2>&1 >&6 | rota_labelled "$rota_id" >&2; } 6>&1 |
          rota_labelled "$rota_id"
      else
        rota_watch_task "$rota_local" "$@"
      fi
      command -p mv "$rota_step/code-$rota_id" "$rota_step/exit-$rota_id" 2>/dev/null
    ) &
    rota_local=$((rota_local + 1))
  done
  wait
}

# Runs what the first node's srun asks of the node with the rank $1. The order holds secrets.
rota_run_order() {
  command -p rm "$0"
  exec </dev/null >>"$rota_step/out-$1" 2>>"$rota_step/err-$1"
  shift
  rota_each=0
  while [ $((rota_each += 1)) -le $# ]; do unset "rota_word_$rota_each"; done
  cd "$rota_cwd" || set -- false
  rota_run_tasks "$@"
}
