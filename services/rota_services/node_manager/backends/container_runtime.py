"""Turns the plan of a job that has an `image` into calls of podman or docker.

The container is created, then started by an attached client, and then removed. The client carries
the output, the exit code and TERM, so the supervisor treats it as it would the job. KILL ends only
the client, and the removal that always follows ends the container.
"""

import os
import shutil
import subprocess

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.model.resources import CPU, MEMORY, MILLI
from rota_events.model.spec import JobSpec, Value
from rota_events.protocol.messages import Start
from rota_services.node_manager.environment import node_variables
from rota_services.node_manager.supervisor.protocol import (
    MARKER,
    NODE_AT_FAULT,
    OUT_OF_MEMORY,
    Account,
    ProcessPlan,
)

RUNTIMES = ("podman", "docker")
PROBE_TIMEOUT_S = 20
LEAST_CPU_MILLI = 10
LEAST_MEMORY_BYTES = 6 << 20
"""The runtime's own start is charged to the container."""
CLIENT_VARIABLES = (
    "CONTAINERS_CONF",
    "CONTAINERS_STORAGE_CONF",
    "CONTAINERS_REGISTRIES_CONF",
    "REGISTRY_AUTH_FILE",
    "DOCKER_HOST",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "PATH",
)

# In these scripts $0 is the runtime. Users' text reaches them only as arguments.
BLAME = f'{{ "$0" info >/dev/null || exit {NODE_AT_FAULT}; exit 125; }}'
PULL = f'"$0" image inspect "$1" >/dev/null 2>&1 || "$0" pull --quiet "$1" >/dev/null || {BLAME}'

# In these, $1 is a scratch folder for the client. Podman 4 tells of running out of memory only
# by leaving a file named `oom` in the folder where the container was started.
CREATE = f"""
mkdir -m 700 "$1" || exit {NODE_AT_FAULT}
shift
"$0" create "$@" >/dev/null || {BLAME}
"""
# Podman can set a container up without starting it. If it cannot, a plain one shows whose fault
# that is: a node that can run no container would otherwise fail every job that came to it.
SET_UP = f"""
scratch=$1 name=$2 image=$3
shift 3
mkdir -m 700 "$scratch" && cd "$scratch" || exit {NODE_AT_FAULT}
"$0" create --pidfile="$scratch/pid" "$@" >/dev/null || {BLAME}
"$0" init "$name" >/dev/null && exit
exec >/dev/null 2>&1
"$0" rm --force --volumes --time=0 "$name"
"$0" create --name="$name" --init --cpus=1 --user=0 --workdir=/ --entrypoint= "$image" true &&
  "$0" init "$name" || exit {NODE_AT_FAULT}
exit 125
"""
START = 'cd "$1" && exec "$0" start --attach "$2"'
REMOVE = f"""
scratch=$1 name=$2
shift 2
out_of_memory=$("$0" container inspect --format '{{{{.State.OOMKilled}}}}' "$name" 2>/dev/null)
"$0" rm --force --volumes "$@" "$name" >/dev/null || {{ sleep 2; exit 1; }}
[ -e "$scratch/oom" ] && out_of_memory=true
rm -rf "$scratch"
[ "$out_of_memory" != true ] || exit {OUT_OF_MEMORY}
"""

# A container dies with its first process, and a shell dies of TERM at once. So this one passes
# TERM to everything in the container, and stays until the rest has gone.
SHELL = """
trap 'stopping=1; kill -TERM -1' TERM
/bin/sh -c "$1" &
wait $!; code=$?
if [ "$stopping" ]; then
  wait $! 2>/dev/null; code=$?
  while kill -0 -1 2>/dev/null; do sleep 0.1 || sleep 1; done
fi
exit $code
"""


class ContainerRuntime(Value, frozen=True):
    """An installed container runtime: its name, and the path of its client."""

    name: str
    program: str

    def wrap(
        self,
        plan: ProcessPlan,
        name: str,
        order: Start,
        variables: dict[str, str],
        base: dict[str, str],
    ) -> ProcessPlan:
        """Return a plan that runs the job in a container called `name`.

        `variables` go into the container. The client gets only `base`, and none of the job's.
        """
        client = base if plan.account else base | node_variables(CLIENT_VARIABLES)
        plan = replace(plan, env=client | {MARKER: variables[MARKER]}, cwd="/", proxy=True)
        if order.placeholder:
            return replace(plan, prepare=self._script(PULL, order.spec.image))
        create = [
            f"--name={name}",
            "--init",
            *self._runtime_options(plan),
            *self._limit_options(order),
            *_mount_options(order.spec),
            *(
                f"--env={key}={value}"
                for key, value in _container_variables(variables, order).items()
            ),
            "--entrypoint=",
            order.spec.image,
            *_command(order.spec),
        ]
        scratch = f"{client.get('TMPDIR') or '/tmp'}/rota-{os.urandom(12).hex()}"
        prepare, at_once = self._script(CREATE, scratch, *create), []
        if self.name == "podman":
            prepare = self._script(SET_UP, scratch, name, order.spec.image, *create)
            at_once = ["--time=0", "--ignore"]
            plan = replace(plan, pid_file=f"{scratch}/pid")
        return replace(
            plan,
            prepare=prepare,
            argv=self._script(START, scratch, name),
            cleanup=self._script(REMOVE, scratch, name, *at_once),
        )

    def _script(self, script: str, *arguments: str) -> list[str]:
        return ["/bin/sh", "-c", script, self.program, *arguments]

    def _runtime_options(self, plan: ProcessPlan) -> list[str]:
        if self.name == "podman":
            return ["--pid=private", "--log-driver=none"]
        # Docker's daemon would otherwise leave root's files in the user's folders.
        account = plan.account or Account(os.getuid(), os.getgid(), [])
        return [f"--user={account.uid}:{account.gid}", "--log-driver=none"]

    def _limit_options(self, order: Start) -> list[str]:
        limits = []
        if cpu_milli := order.resources.get(CPU):
            # Docker refuses more cores than the machine has, which a node may be told to offer.
            cores = min(max(cpu_milli, LEAST_CPU_MILLI) / MILLI, os.cpu_count() or 1)
            limits.append(f"--cpus={cores}")
        if memory_bytes := order.resources.get(MEMORY):
            memory_bytes = max(memory_bytes, LEAST_MEMORY_BYTES)
            limits += [f"--memory={memory_bytes}", f"--memory-swap={memory_bytes}"]
        if self.name == "podman":
            limits += [f"--device=nvidia.com/gpu={gpu}" for gpu in order.gpus]
        elif order.gpus:
            limits.append(f'--gpus="device={",".join(order.gpus)}"')
        return limits


def find_runtime(choice: str = "auto") -> ContainerRuntime | None:
    """Return a runtime whose engine answers, or None. `choice` is `auto`, `none` or a name."""
    if choice not in ("auto", "none", *RUNTIMES):
        raise BadInput(f"the container runtime is auto, none, podman or docker, not {choice!r}")
    for name in RUNTIMES:
        program = shutil.which(name) if choice in ("auto", name) else None
        if program and _answers(program):
            return ContainerRuntime(name, os.path.abspath(program))
    if choice in RUNTIMES:
        raise BadInput(f"{choice} is not installed, or `{choice} ps` fails")
    return None


def _answers(program: str) -> bool:
    try:
        subprocess.run(
            [program, "ps", "-q"], capture_output=True, timeout=PROBE_TIMEOUT_S, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _command(spec: JobSpec) -> list[str]:
    if isinstance(spec.command, str):
        return ["/bin/sh", "-c", SHELL, "sh", spec.command]
    return spec.command


def _mount_options(spec: JobSpec) -> list[str]:
    """Return the options for the job's mounts and its working folder.

    That folder is mounted at its own path, unless it is meant to be the image's.
    """
    volumes = []
    for mount in spec.mounts:
        source, _, rest = mount.partition(":")
        source = os.path.normpath(os.path.join(spec.cwd or "/", source))
        target, _, options = rest.partition(":")
        volumes.append((source, target or source, options))
    targets = [target for _, target, _ in volumes]
    if spec.cwd not in ("/", *targets) and os.path.isdir(spec.cwd):
        volumes.append((spec.cwd, spec.cwd, ""))
    workdir = [f"--workdir={spec.cwd}"] if spec.cwd else []
    return [*(_bind(*volume) for volume in volumes), *workdir]


def _bind(source: str, target: str, options: str) -> str:
    """Return the option for one bind mount.

    `--volume` takes more options, but no path with a colon. `--mount` takes a line of CSV.
    """
    if ":" not in source + target:
        return f"--volume={source}:{target}:{options}".removesuffix(":")
    fields = ["type=bind", f"source={source}", f"target={target}"]
    fields += [option for option in options.split(",") if option not in ("", "rw")]
    return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)


def _container_variables(variables: dict[str, str], order: Start) -> dict[str, str]:
    """Return the variables with the GPUs numbered from 0, as a container sees its own."""
    inside = variables | {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(order.gpus))))}
    return inside if order.gpus else inside | {"NVIDIA_VISIBLE_DEVICES": "void"}
