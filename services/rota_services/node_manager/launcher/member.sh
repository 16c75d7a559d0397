# Joins the members of a Slurm script that has several nodes. As in Slurm, only the first node runs
# the script. The others run what its `srun` leaves for them in the shared folder $rota_steps, until
# that folder goes. It is read by listing it, since NFS would remember that a name was missing.

rota_tries=300
rota_retry() {
  [ $((rota_tries -= 1)) -gt 0 ] || {
    printf 'rota: the nodes of this job did not meet in %s: they must share its folder\n' "$rota_steps" >&2
    exit 126
  }
  rota_pause
}

if [ "$ROTA_RANK" = 0 ]; then
  command -p mkdir -m 700 "$rota_steps" || exit 126
  rota_count() { rota_members=$#; }
  while rota_count "$rota_steps"/member-*; [ "$rota_members" != "$SLURM_NNODES" ]; do
    true >"$rota_steps/member-0"
    rota_retry
  done
else
  # With a handler here, the job's `signal` reaches only the tasks that have one too.
  trap : $rota_signals
  until
    : "${rota_steps%/*}"/.*
    [ -O "$rota_steps" ] && true >"$rota_steps/member-$ROTA_RANK"
  do rota_retry; done
  while set -- "$rota_steps"/member-*; [ -e "$1" ]; do
    for rota_order in "$rota_steps/order-$ROTA_RANK"-*; do
      [ -e "$rota_order" ] || continue
      rota_taken=$rota_dir/${rota_order##*/}
      command -p mv "$rota_order" "$rota_taken" || exit 126
      /bin/sh "$rota_taken" &
    done
    rota_pause
  done
  exit 0
fi
