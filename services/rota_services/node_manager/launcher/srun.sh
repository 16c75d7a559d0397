# Stands in for `srun`: it starts a step's tasks on the job's own cores and GPUs, once they are free.
# The settings come before this text. step.sh starts the tasks of one node.

rota_fail() {
  printf 'srun (rota): %s\n' "$1" >&2
  exit 1
}
rota_whole() {
  case $2 in '' | *[!0-9]* | 0*) rota_fail "$1 takes a whole number above zero, not '$2'" ;; esac
}

rota_tasks= rota_nodes= rota_per_node= rota_list= rota_first_node=0 rota_overlap= rota_overcommit=
rota_label= rota_kill= rota_output= rota_error= rota_gpus= rota_gpus_per_task=$SLURM_GPUS_PER_TASK
rota_cpus=${SRUN_CPUS_PER_TASK:-$SLURM_CPUS_PER_TASK}

while [ $# -gt 0 ]; do
  case $1 in
    --) shift; break ;;
    --*=*) rota_option=${1%%=*} rota_value=${1#*=} ;;
    -[nNcwroeDGJtpAqCmi]?*) rota_value=${1#??} rota_option=${1%"${1#??}"} ;;
    -K?*) rota_option=-K rota_value=${1#-K} ;;
    -[nNcwroeDGJtpAqCmi] | --ntasks | --nodes | --cpus-per-task | --ntasks-per-node | --tasks-per-node | \
      --nodelist | --relative | --output | --error | --input | --chdir | --gpus | --gpus-per-node | \
      --gpus-per-task | --gres | --mpi | --export | --job-name | --time | --mem | --mem-per-cpu | --jobid | \
      --partition | --account | --qos | --constraint | --distribution | --cpu-bind | --cpu_bind | \
      --gpu-bind | --mem-bind | --hint | --threads-per-core | --ntasks-per-core | --wait)
      [ $# -gt 1 ] || rota_fail "$1 needs a value"
      rota_option=$1 rota_value=$2
      shift
      ;;
    -[!-]?*) # Several letters at once.
      rota_option=${1%"${1#??}"} rota_value=-${1#??}
      shift
      set -- "$rota_option" "$rota_value" "$@"
      continue
      ;;
    -*) rota_option=$1 rota_value= ;;
    *) break ;;
  esac
  shift
  case $rota_option in
    -n | --ntasks) rota_whole "$rota_option" "$rota_value"; rota_tasks=$rota_value ;;
    -N | --nodes) rota_nodes=${rota_value%%-*}; rota_whole "$rota_option" "$rota_nodes" ;;
    -c | --cpus-per-task) rota_whole "$rota_option" "$rota_value"; rota_cpus=$rota_value ;;
    --ntasks-per-node | --tasks-per-node) rota_whole "$rota_option" "$rota_value"; rota_per_node=$rota_value ;;
    -w | --nodelist) rota_list=$rota_value ;;
    -r | --relative) [ "$rota_value" = 0 ] || rota_whole "$rota_option" "$rota_value"; rota_first_node=$rota_value ;;
    --gpus-per-task) rota_gpus_per_task=${rota_value##*:}; rota_whole "$rota_option" "$rota_gpus_per_task" ;;
    -G | --gpus | --gpus-per-node | --gres)
      case $rota_option$rota_value in
        --gresnone | *[s:eG]0) rota_gpus= ;;
        --gresgpu) rota_gpus=1 ;;
        --gresgpu:* | -G* | --gpus*) rota_gpus=${rota_value##*:}; rota_whole "$rota_option" "$rota_gpus" ;;
      esac
      rota_gpus_option=$rota_option rota_gpus_per_task=
      ;;
    -o | --output) rota_output=$rota_value ;;
    -e | --error) rota_error=$rota_value ;;
    -i | --input) [ "$rota_value" = none ] && exec </dev/null || rota_fail "$rota_option is not supported; use <" ;;
    -D | --chdir) cd "$rota_value" || exit 1 ;;
    -l | --label) rota_label=1 ;;
    -K | --kill-on-bad-exit) [ "$rota_value" = 0 ] || rota_kill=1 ;;
    --overlap | -s | --oversubscribe | --external-launcher) rota_overlap=1 ;;
    -O | --overcommit) rota_overlap=1 rota_overcommit=1 ;;
    --mpi) [ "$rota_value" = none ] || rota_fail "--mpi=$rota_value is not supported; start MPI programs with mpirun" ;;
    --export) case $rota_value in ALL | all) ;; *) rota_fail "--export=$rota_value is not supported; use env" ;; esac ;;
    # These ask for what happens anyway.
    --exclusive | --exact | --whole | -u | --unbuffered | -v | --verbose | -Q | --quiet | -J | --job-name | --jobid) ;;
    -t | --time | --mem | --mem-per-cpu | -p | --partition | -A | --account | -q | --qos | -C | --constraint | \
      -m | --distribution | --cpu-bind | --cpu_bind | --gpu-bind | --mem-bind | --hint | --threads-per-core | \
      --ntasks-per-core | --wait | -k | --no-kill)
      [ "$rota_value" = none ] || printf 'srun (rota): %s has no effect\n' "$rota_option" >&2
      ;;
    *) rota_fail "$rota_option is not supported" ;;
  esac
done
[ $# -gt 0 ] || rota_fail "no command was given"
[ "${ROTA_RANK:-0}" = 0 ] || rota_fail "only the job's first node can start a step"

# 1. The step's shape. $rota_allowed lists the ranks of the nodes that it may use.
rota_allowed= rota_rank=0 rota_rest=$SLURM_JOB_NODELIST,
while [ "$rota_rank" -lt "$rota_job_nodes" ]; do
  rota_name=${rota_rest%%,*} rota_rest=${rota_rest#*,}
  case ,${rota_list:-$rota_name}, in
    *,"$rota_name",*) [ "$rota_rank" -lt "$rota_first_node" ] || rota_allowed="$rota_allowed $rota_rank" ;;
  esac
  rota_rank=$((rota_rank + 1))
done
rota_count() { rota_counted=$#; }
rota_count $rota_allowed
[ "$rota_counted" -ge "${rota_nodes:-1}" ] || rota_fail "the job's nodes are only $SLURM_JOB_NODELIST"
rota_width=${rota_nodes:-$rota_counted}
if [ -z "$rota_tasks" ]; then
  if [ "${rota_per_node:=$SLURM_NTASKS_PER_NODE}" ]; then
    rota_tasks=$((rota_per_node * rota_width))
  else
    rota_tasks=${SLURM_NTASKS:-$rota_width}
  fi
fi
[ "$rota_width" -le "$rota_tasks" ] || rota_width=$rota_tasks
rota_most=$(((rota_tasks + rota_width - 1) / rota_width))
rota_cores=$((rota_most * ${rota_cpus:-1}))
if [ "$rota_gpus_per_task" ]; then
  rota_gpus=$((rota_most * rota_gpus_per_task))
elif [ "$rota_gpus" ]; then
  case $rota_gpus_option in -G | --gpus) rota_gpus=$(((rota_gpus + rota_width - 1) / rota_width)) ;; esac
fi
[ "$rota_overcommit" ] || [ "$rota_cores" -le "$rota_job_cores" ] ||
  rota_fail "the step needs $rota_cores cores on a node, and the job has $rota_job_cores"
[ "${rota_gpus:-0}" -le "$rota_job_gpus" ] ||
  rota_fail "the step needs $rota_gpus GPUs on a node, and the job has $rota_job_gpus"

# 2. Its cores and GPUs. Each has a file that names the process which holds it, until that is gone.
rota_is_held() {
  [ -e "$1" ] && read -r rota_holder <"$1" && kill -0 "$rota_holder"
} 2>/dev/null
# Lists in $rota_free the numbers of $2 free things of the kind $1, of which there are $3.
rota_find() {
  rota_free= rota_found=0 rota_each=0
  while [ "$rota_found" -lt "$2" ]; do
    [ "$rota_each" -lt "$3" ] || return 1
    if [ "$rota_overlap" ] || ! rota_is_held "$rota_dir/$1-$rota_each"; then
      rota_free="$rota_free $rota_each" rota_found=$((rota_found + 1))
    fi
    rota_each=$((rota_each + 1))
  done
}
rota_place() {
  rota_chosen= rota_files= rota_placed=0
  for rota_rank in $rota_allowed; do
    rota_find "gpu-$rota_rank" "${rota_gpus:-0}" "$rota_job_gpus" || continue
    rota_devices=$rota_free
    [ "$rota_overlap" ] || rota_find "core-$rota_rank" "$rota_cores" "$rota_job_cores" || continue
    for rota_each in $rota_free; do rota_files="$rota_files core-$rota_rank-$rota_each"; done
    for rota_each in $rota_devices; do rota_files="$rota_files gpu-$rota_rank-$rota_each"; done
    eval "rota_devices_$rota_rank=\$rota_devices"
    rota_chosen="$rota_chosen $rota_rank"
    [ $((rota_placed += 1)) -lt "$rota_width" ] || return 0
  done
  return 1
}
rota_create() { (set -C; echo $$ >"$1") 2>/dev/null; }
if [ "$rota_overlap" ]; then
  rota_place
else
  # One step at a time looks for room, and each turn has a file of its own, so none goes stale.
  rota_turn=0
  until [ ! -e "$rota_dir/turn-$rota_turn" ] && rota_create "$rota_dir/turn-$rota_turn"; do
    [ -e "$rota_dir/turn-$rota_turn" ] || rota_fail "cannot write in $rota_dir"
    rota_turn=$((rota_turn + 1))
  done
  rota_before=$((rota_turn - 1))
  while [ "$rota_before" -ge 0 ] && [ ! -e "$rota_dir/placed-$rota_before" ]; do
    if [ ! -s "$rota_dir/turn-$rota_before" ] || rota_is_held "$rota_dir/turn-$rota_before"; then
      # Those far back in the line look seldom.
      if [ "$rota_before" -lt 8 ] || [ -e "$rota_dir/placed-$((rota_before - 8))" ]; then
        rota_pause
      else
        command -p sleep 1
      fi
    else
      rota_before=$((rota_before - 1))
    fi
  done
  until rota_place; do rota_pause; done
  for rota_each in $rota_files; do echo $$ >"$rota_dir/$rota_each"; done
  true >"$rota_dir/placed-$rota_turn"
fi

# 3. Its number, and what its tasks are told.
rota_number=0
until [ ! -e "$rota_dir/step-$rota_number" ] && rota_create "$rota_dir/step-$rota_number"; do
  [ -e "$rota_dir/step-$rota_number" ] || rota_fail "cannot write in $rota_dir"
  rota_number=$((rota_number + 1))
done
export SLURM_STEP_ID="$rota_number" SLURM_STEPID="$rota_number" SLURM_STEP_NUM_NODES="$rota_width"
export SLURM_NTASKS="$rota_tasks" SLURM_NPROCS="$rota_tasks" SLURM_STEP_NUM_TASKS="$rota_tasks"
[ -z "$rota_cpus" ] || export SLURM_CPUS_PER_TASK="$rota_cpus"
if [ "${rota_cpus:-1}" != "$rota_job_threads" ] && [ "$rota_cpus" ]; then
  for rota_each in $rota_thread_counts; do
    eval "[ \"\$$rota_each\" != \"\$rota_job_threads\" ] || $rota_each=\$rota_cpus"
  done
fi

# Sets $rota_first and $rota_count to the tasks of the step's node number $1.
rota_share() {
  rota_count=$((rota_tasks / rota_width)) rota_spare=$((rota_tasks % rota_width))
  rota_first=$(($1 * rota_count + ($1 < rota_spare ? $1 : rota_spare)))
  rota_count=$((rota_count + ($1 < rota_spare)))
  eval "rota_devices=\$rota_devices_$rota_rank"
  export SLURM_NODEID="$1"
}

if [ "$rota_tasks$rota_chosen$rota_label" = "1 0" ]; then
  rota_rank=0
  rota_share 0
  . "$rota_dir/step"
  rota_task 0 "$@"
fi

# 4. Several tasks. Each leaves its exit code in the folder $rota_step.
rota_step=${rota_steps:-$rota_dir}/run-$rota_number
command -p mkdir "$rota_step" || exit 1
rota_stopped=
trap 'rota_stopped=1' TERM
trap '' $rota_signals
exec 5<&0
rota_node=0
for rota_rank in $rota_chosen; do
  rota_share "$rota_node"
  if [ "$rota_rank" = 0 ]; then
    (. "$rota_dir/step"; rota_run_tasks "$@") <&5 5<&- &
  else
    (
      umask 077
      export rota_step rota_first rota_count rota_devices rota_gpus_per_task rota_label rota_output rota_error
      export rota_cwd="$PWD"
      unset ROTA_ALLOCATION ROTA_RANK ROTA_LAUNCHER ROTA_LAUNCHER_PID CUDA_VISIBLE_DEVICES SLURM_JOB_GPUS
      unset SLURMD_NODENAME BASH_ENV TMPDIR
      rota_words= rota_each=0
      for rota_word; do
        export "rota_word_$((rota_each += 1))=$rota_word"
        rota_words="$rota_words \"\$rota_word_$rota_each\""
      done
      {
        export -p
        printf '. "$ROTA_LAUNCHER/settings"; . "$rota_dir/step"; rota_run_order %s %s\n' "$rota_rank" "$rota_words"
      } >"$rota_step/order" && command -p mv "$rota_step/order" "$rota_steps/order-$rota_rank-$rota_number"
    ) || rota_fail "cannot write in $rota_steps"
    true >>"$rota_step/out-$rota_rank" 2>>"$rota_step/err-$rota_rank"
  fi
  rota_node=$((rota_node + 1))
done
exec 5<&-

# Other nodes' output comes through files. A relay's last `cat` begins after the tasks have ended.
rota_relay() {
  trap '' TERM
  exec <"$1"
  while rota_last=; [ ! -e "$rota_step/over" ] && kill -0 $$ 2>/dev/null || rota_last=1; do
    true <"$1" # Opening it makes NFS look again.
    command -p cat
    [ -z "$rota_last" ] || return
    rota_pause
  done
}
for rota_rank in $rota_chosen; do
  [ "$rota_rank" != 0 ] || continue
  rota_relay "$rota_step/out-$rota_rank" &
  rota_relay "$rota_step/err-$rota_rank" >&2 &
done

while
  rota_ended=0 rota_worst=0
  for rota_each in "$rota_step"/exit-*; do
    [ -s "$rota_each" ] && read -r rota_code <"$rota_each" || continue
    rota_ended=$((rota_ended + 1)) rota_worst=$((rota_code > rota_worst ? rota_code : rota_worst))
  done
  [ "$rota_ended" -lt "$rota_tasks" ] && [ -d "$rota_step" ]
do
  [ "$rota_worst" = 0 ] || [ -z "$rota_kill" ] || true >"$rota_step/stop"
  rota_pause
  if [ "$rota_stopped" ]; then
    # When the whole job is stopped, the tasks have had their TERM, and other nodes' may be gone.
    rota_pause
    if [ -e "$rota_dir/stopping" ] || [ ! -d "$rota_dir" ]; then
      rota_worst=143
      break
    fi
    true >"$rota_step/stop"
  fi
done
true 2>/dev/null >"$rota_step/over"
wait
command -p rm -rf "$rota_step" 2>/dev/null
exit "$rota_worst"
