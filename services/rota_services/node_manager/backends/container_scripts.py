"""Holds the shell scripts that prepare, run and clean up after a container."""

from rota_services.node_manager.backends.warning_script import WARN
from rota_services.node_manager.supervisor.protocol import (
    NEVER_STARTED,
    NODE_AT_FAULT,
    OUT_OF_MEMORY,
    RUNTIME_LOST,
)

JOB_AT_FAULT = 125
DOCKER_PID_FILE = "/var/run/docker.pid"
STARTED_FILE = "started"

# In these scripts $0 is the runtime. Users' text reaches them only as arguments. Each begins with
# `container_runtime`'s settings, and then with this.
COMMON = f"""
run() {{ "$0" $options "$@"; }}
blame() {{
  said=$(run info 2>&1 >/dev/null) && exit {JOB_AT_FAULT}
  printf '%s\\n' "$said"
  case $said in *"ermission denied"*) exit $if_denied;; *) exit $if_broken;; esac
}}
"""
PULL = 'run image inspect "$1" >/dev/null 2>&1 || run pull --quiet "$1" >/dev/null || blame'

# In these, $1 is a scratch folder for the client. If a container cannot be set up, a plain one
# shows whose fault that is: a node that can run none would otherwise fail every job that came.
START = 'cd "$1" && exec "$0" $options start --attach $attach "$2"'
PLAIN = 'run create --name="$name" --init $plain --user=0 --workdir=/ --entrypoint= "$image" true'

# Podman can set a container up without starting it. Podman 4 tells of running out of memory only
# by leaving a file named `oom` in the folder where the container was started.
PODMAN_CREATE = f"""
scratch=$1 name=$2 image=$3
shift 3
mkdir -m 700 "$scratch" && cd "$scratch" || exit {NODE_AT_FAULT}
run create --pidfile="$scratch/pid" "$@" >/dev/null || blame
run init "$name" >/dev/null && exit
exec >/dev/null 2>&1
run rm --force --volumes --time=0 "$name"
{PLAIN} && run init "$name" || exit $if_broken
exit {JOB_AT_FAULT}
"""
PODMAN_REMOVE = f"""
scratch=$1 name=$2
out_of_memory=$(run container inspect --format '{{{{.State.OOMKilled}}}}' "$name" 2>/dev/null)
run rm --force --volumes --time=0 --ignore "$name" >/dev/null || {{ sleep 2; exit 1; }}
[ -e "$scratch/oom" ] && out_of_memory=true
rm -rf "$scratch"
[ "$out_of_memory" != true ] || exit {OUT_OF_MEMORY}
"""

# Docker would make a mount's missing source, as root, so the sources come first, up to a `--`. The
# account's line of /etc/passwd is added to the image's, which gives the job its name and HOME.
DOCKER_CREATE = f"""
scratch=$1 name=$2 account=$3 warning=$4
shift 4
mkdir -m 700 "$scratch" && cd "$scratch" || exit {NODE_AT_FAULT}
while [ "$1" != -- ]; do
  [ -e "$1" ] || {{ printf 'rota: cannot find %s to mount it\\n' "$1"; exit {JOB_AT_FAULT}; }}
  shift
done
shift
run create "$@" >/dev/null || blame
cat {DOCKER_PID_FILE} >daemon 2>/dev/null
[ -z "$warning" ] || printf 'rota: %s\\n' "$warning"
[ "$account" ] || exit 0
exec >/dev/null 2>&1
run cp --follow-link "$name:/etc/passwd" theirs
{{ printf '%s\\n' "$account"; cat theirs; }} >passwd
chmod 644 passwd && run cp passwd "$name:/etc/passwd"
exit 0
"""
# Docker sets a container up only as it starts it. So the start counts once Docker confirms it.
DOCKER_START = f"""
until [ "$(run container inspect --format '{{{{.State.Running}}}}' "$2")" = true ]; do
  sleep 0.2 || sleep 1
done >/dev/null 2>&1 && : >"$1/{STARTED_FILE}" &
{START}
"""
DOCKER_REMOVE = f"""
scratch=$1 name=$2 image=$3 found=0
format='{{{{.State.Status}}}} {{{{.State.OOMKilled}}}}'
state=$(run container inspect --format "$format" "$name" 2>/dev/null)
if [ -s "$scratch/daemon" ] && [ "$(cat "$scratch/daemon")" != "$(cat {DOCKER_PID_FILE})" ]; then
  rm "$scratch/daemon"
  exit {RUNTIME_LOST}
fi 2>/dev/null
run rm --force --volumes "$name" >/dev/null || {{ sleep 2; exit 1; }}
rm -rf "$scratch"
case $state in
  *" true") found={OUT_OF_MEMORY};;
  created*)
    exec >/dev/null 2>&1
    {PLAIN} && run start "$name" && found={NEVER_STARTED} || found={NODE_AT_FAULT}
    run rm --force --volumes "$name";;
esac
exit $found
"""

# A container dies with its first process, and a shell dies of TERM at once. So this one passes
# TERM to everything in the container, and stays until the rest has gone.
# It also passes on the job's `signal`, if `WARNS` is put before it, and then waits again.
SHELL = """
trap 'stopping=1; kill -TERM -1' TERM
"$@" &
wait $!; code=$?
if [ "$warned" ] && [ $code -gt 128 ] && [ -z "$stopping" ]; then wait $!; code=$?; fi
if [ "$stopping" ]; then
  wait $! 2>/dev/null; code=$?
  while kill -0 -1 2>/dev/null; do sleep 0.1 || sleep 1; done
fi
exit $code
"""
WARNS = f"""{WARN}
pass_on() {{
  warned=1 others=
  for each in /proc/[0-9]*; do
    case ${{each#/proc/}} in 1|$$) ;; *) others="$others ${{each#/proc/}}";; esac
  done
  warn "$1" $others
}}
"""
