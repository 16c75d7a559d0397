#!/bin/sh
# Runs Open MPI in a gang, with one process for each core of each member.
# Arguments: those of mpirun, and then the program.
#
# mpirun would start its daemons over ssh, outside the gang's allocations. Here it leaves each
# daemon's command in the job's folder instead, and the member that it is meant for runs it.
set -eu
folder=$PWD/.mpirun-$ROTA_JOB-$ROTA_ATTEMPT-$ROTA_PORT

if [ "$1" = --launch ]; then  # mpirun calls this in place of ssh
  host=$2
  shift 2
  echo "$*" >"$folder/$host.new"
  exec mv "$folder/$host.new" "$folder/$host"
fi

# Members that share a machine must not share Open MPI's files, or its shared memory.
TMPDIR=$(mktemp -d)
export TMPDIR
if [ "$(echo "$ROTA_ADDRESSES" | tr , '\n' | sort | uniq -d | wc -l)" -gt 0 ]; then
  export OMPI_MCA_btl="${OMPI_MCA_btl:-self,tcp}"
fi
trap 'rm -rf "$TMPDIR"; [ "$ROTA_RANK" != 0 ] || rm -rf "$folder"' EXIT
trap 'exit 143' TERM

run_daemon() {
  # Listing the folder makes NFS look again, where it would remember that a name was missing.
  until ls "$folder" 2>/dev/null | grep -qx "member-$ROTA_RANK"; do sleep 0.2; done
  sh "$folder/member-$ROTA_RANK"
}

if [ "$ROTA_RANK" != 0 ]; then
  run_daemon || true  # mpirun's status is the job's
  exit
fi
mkdir -m 700 "$folder"
run_daemon &
mpirun --host "$(seq -s , -f "member-%g:$ROTA_CPUS" 0 $((ROTA_COUNT - 1)))" --bind-to none \
  --mca plm_rsh_agent "sh $0 --launch" --mca plm_rsh_no_tree_spawn 1 --mca routed direct \
  --mca if_base_do_not_resolve 1 --leave-session-attached "$@"
