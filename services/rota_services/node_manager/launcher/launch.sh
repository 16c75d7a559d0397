# The job's first process. It runs start.sh, copies the output, and removes the folder $rota_dir.
# The settings that wrapping.py makes come before this text.

rota_fail() {
  printf 'rota: %s\n' "$1" >&2
  exit 126
}

# Removes what has been set up for a job that will not start.
rota_clear() {
  trap '' TERM
  kill -KILL $rota_copiers $! 2>/dev/null
  command -p rm -rf "$rota_dir"
}

# Starts a `tee` from the new pipe $1 to the file $2, and to Rota's own copy of the output.
rota_copy() {
  [ -d "${2%/*}/" ] || command -p mkdir -p -- "${2%/*}" || rota_fail "cannot make the folder of $2"
  if [ "$3" ]; then true >"$2"; else true >>"$2"; fi || rota_fail "cannot write $2"
  command -p mkfifo "$rota_dir/$1" || rota_fail "cannot make a pipe in $rota_dir"
  # It outlives the job's signals, to copy the job's last words.
  (trap '' TERM; command -p tee -a -- "$2" <"$rota_dir/$1") &
  rota_copiers="$rota_copiers $!"
}

# Waits for the process $1 through any signals, and leaves its exit code in $rota_code.
rota_wait() {
  while
    rota_interrupted=
    wait "$1" 2>/dev/null
    rota_status=$?
    # A process that has just died of the same signal may have given its code already.
    [ "$rota_status" = 127 ] && [ "$2" ] || rota_code=$rota_status
    [ "$rota_interrupted" ] && [ "$rota_status" -gt 128 ] && [ -z "$rota_late" ] &&
      { kill -0 "$1" 2>/dev/null || { [ -z "$2" ] && set -- "$1" gone; }; }
  do :; done
}

rota_copiers= rota_late=
# A handler would make this process the one that the job's `signal` is meant for.
trap '' $rota_signals
trap 'rota_late=1' ALRM
export ROTA_LAUNCHER="$rota_dir" ROTA_LAUNCHER_PID=$$
# TERM may interrupt the opening of a pipe, which ends this shell and leaves its `tee` waiting.
trap rota_clear EXIT
trap 'rota_clear; exit 143' TERM

exec 3>&1 4>&2
if [ "$rota_output" ]; then
  rota_copy output "$rota_output" "$rota_empty_output"
  exec 3>"$rota_dir/output" 4>&3
fi
if [ "$rota_error" ] && [ "$rota_error" != "$rota_output" ]; then
  rota_copy error "$rota_error" "$rota_empty_error"
  exec 4>"$rota_dir/error"
fi

trap 'rota_interrupted=1; true 2>/dev/null >"$rota_dir/stopping"' TERM
trap - EXIT
(trap - $rota_signals; exec $rota_background /bin/sh "$rota_dir/start" "$@") >&3 2>&4 3>&- 4>&- &
exec 3>&- 4>&-
rota_wait $!
rota_exit=$rota_code
[ ! -e "$rota_dir/requeue" ] || rota_exit=$rota_requeue_on

if [ "$rota_copiers" ]; then
  # What the job left running may hold a pipe open. It is stopped only once this process is gone.
  (command -p sleep 2 && kill -ALRM $$) >/dev/null 2>&1 &
  for rota_copier in $rota_copiers; do
    [ "$rota_late" ] || rota_wait "$rota_copier"
    [ "$rota_late" ] || [ "$rota_code" = 0 ] || [ "$rota_exit" != 0 ] || rota_exit=74
  done
  kill -KILL $! 2>/dev/null
  wait $! 2>/dev/null
fi

if [ "$rota_steps" ] && [ "$ROTA_RANK" = 0 ] && [ -d "$rota_steps" ]; then
  command -p rm -rf "$rota_steps" 2>/dev/null
fi
command -p rm -rf "$rota_dir"
exit "$rota_exit"
