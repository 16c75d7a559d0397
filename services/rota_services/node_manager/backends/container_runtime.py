"""Turns the plan of a job that has an `image` into calls of podman or docker.

The container is created, then started by an attached client, and then removed. The client carries
the output, the exit code and TERM, so the supervisor treats it as it would the job. KILL ends only
the client, and the removal that always follows ends the container.
"""

import os
import pwd
import resource
import shutil
import subprocess
from pathlib import Path
from shlex import quote

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.model.resources import CPU, MEMORY, MILLI
from rota_events.model.spec import LINUX_SIGNALS, JobSpec, Value
from rota_events.protocol.messages import Start
from rota_events.ulimits import UNLIMITED, get_limit, own_limits, soft_limit
from rota_services.node_manager.backends import container_scripts as scripts
from rota_services.node_manager.environment import argv_of, node_variables
from rota_services.node_manager.launcher import wrapping
from rota_services.node_manager.supervisor.protocol import (
    MARKER,
    NODE_AT_FAULT,
    Account,
    ProcessPlan,
)

RUNTIMES = ("podman", "docker")
PROBE_TIMEOUT_S = 20
LEAST_CPU_MILLI = 10
LEAST_MEMORY_BYTES = 6 << 20
"""The runtime's own start is charged to the container."""
LEAST_SHARED_BYTES = 64 << 20
RUNTIMES_OWN_LIMITS = {"nofile": 524_288, "nproc": 32_768}
"""What a runtime can usually grant. Its own hard limits may be lower than this process's."""
DOCKER_INFO = "{{.NCPU}} {{.SecurityOptions}}"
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

Volume = tuple[str, str, str]
"""A mount's source, target and options."""


class ContainerRuntime(Value, frozen=True):
    """An installed container runtime: its name, and the path of its client.

    Docker's daemon may be on another machine, so it says its own `cores`, and if it is `rootless`.
    """

    name: str
    program: str
    cores: int = 0
    rootless: bool = False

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
        by_rota = self._is_for_an_account(plan)
        plan = replace(
            plan,
            env=client | {MARKER: variables[MARKER]},
            cwd="/",
            proxy=True,
            inherited=None,
            cgroup="",
            late_cgroup=(plan.cgroup or plan.late_cgroup) if by_rota else "",
        )
        head = self._settings(plan, order) + scripts.COMMON

        def script(text: str, *arguments: str) -> list[str]:
            return ["/bin/sh", "-c", head + text, self.program, *arguments]

        spec = order.spec
        if order.placeholder:
            return replace(plan, prepare=script(scripts.PULL, spec.image))
        volumes = _volumes(spec)
        names = {each: base[each] for each in ("USER", "LOGNAME") if each in base}
        variables = (names if self.name == "docker" else {}) | variables
        create = [
            *(f"--name={name}", "--init", "--log-driver=none"),
            *(["--interactive", "--tty"] if spec.terminal else []),
            # Members that share a node keep their own networks, or their ports could collide.
            *(["--network=host"] if order.nodes and spec.one_per_node else []),
            *self._account_options(plan, spec),
            *([] if by_rota else self._limit_options(order)),
            *self._gpu_options(order),
            *self._ulimit_options(spec),
            f"--shm-size={max(plan.memory_bytes or _half_of_memory(), LEAST_SHARED_BYTES)}",
            *(_bind(*volume) for volume in volumes),
            *([f"--workdir={spec.cwd}"] if spec.cwd else []),
            *(
                f"--env={key}={value}"
                for key, value in container_variables(variables, order).items()
            ),
            "--entrypoint=",
            spec.image,
            *_command(order),
        ]
        scratch = wrapping.new_scratch(client)

        def with_files(prepare: list[str], start: list[str]) -> ProcessPlan:
            return replace(
                plan,
                prepare=wrapping.with_env_file(order, prepare),
                argv=wrapping.copying_output(order, f"{scratch}/launcher", start),
            )

        if self.name == "podman":
            return replace(
                with_files(
                    script(scripts.PODMAN_CREATE, scratch, name, spec.image, *create),
                    script(scripts.START, scratch, name),
                ),
                cleanup=script(scripts.PODMAN_REMOVE, scratch, name),
                pid_file=f"{scratch}/pid",
            )
        account = "" if self.rootless else _passwd_line(plan, volumes)
        sources = [source for source, _, _ in volumes]
        arguments = [scratch, name, account, _umask_warning(spec), *sources, "--", *create]
        return replace(
            with_files(
                script(scripts.DOCKER_CREATE, *arguments),
                script(scripts.DOCKER_START, scratch, name),
            ),
            cleanup=script(scripts.DOCKER_REMOVE, scratch, name, spec.image),
            started_file=f"{scratch}/{scripts.STARTED_FILE}",
        )

    def _is_for_an_account(self, plan: ProcessPlan) -> bool:
        """Return whether this is a submitter's rootless podman.

        That can set limits only through a login session, which a job does not have. So the
        supervisor moves its container into a cgroup of Rota's.
        """
        return self.name == "podman" and plan.account is not None and plan.account.uid != 0

    def _settings(self, plan: ProcessPlan, order: Start) -> str:
        """Return the scripts' settings. What fails for one account says nothing of the node."""
        rootless = self._is_for_an_account(plan)
        settings = {
            "options": "--cgroup-manager=cgroupfs" if rootless else "",
            "plain": " ".join([*([] if rootless else ["--cpus=1"]), *self._gpu_options(order)]),
            "attach": self._attach_options() if order.spec.terminal else "",
            "if_denied": scripts.JOB_AT_FAULT if plan.account else NODE_AT_FAULT,
            "if_broken": scripts.JOB_AT_FAULT if rootless else NODE_AT_FAULT,
        }
        return " ".join(f"{name}={quote(str(value))}" for name, value in settings.items())

    def _attach_options(self) -> str:
        """Return the options for a terminal. By default Ctrl-P and Ctrl-Q would detach from it."""
        keys = "" if self.name == "podman" else "ctrl-@,ctrl-^,ctrl-_"  # Docker must have some.
        return f"--interactive --detach-keys={keys}"

    def _account_options(self, plan: ProcessPlan, spec: JobSpec) -> list[str]:
        account = _account(plan)
        if self.name == "podman":
            groups = ["--group-add=keep-groups"] if account.uid else []
            umask = [f"--umask={spec.inherited.umask:04o}"] if spec.inherited else []
            return ["--pid=private", *groups, *umask]
        if self.rootless:  # There the container's root is the account.
            return ["--user=0:0"]
        # Docker's daemon would otherwise leave root's files in the user's folders.
        groups = [f"--group-add={group}" for group in account.groups]
        return [f"--user={account.uid}:{account.gid}", *groups]

    def _limit_options(self, order: Start) -> list[str]:
        limits = []
        if cpu_milli := order.resources.get(CPU):
            # Docker refuses more cores than the machine has, which a node may be told to offer.
            most = self.cores or os.cpu_count() or 1
            limits.append(f"--cpus={min(max(cpu_milli, LEAST_CPU_MILLI) / MILLI, most)}")
        if memory_bytes := order.resources.get(MEMORY):
            memory_bytes = max(memory_bytes, LEAST_MEMORY_BYTES)
            limits += [f"--memory={memory_bytes}", f"--memory-swap={memory_bytes}"]
        return limits

    def _ulimit_options(self, spec: JobSpec) -> list[str]:
        """Return the options for the submitter's limits. No runtime can limit address space."""
        if not spec.inherited:
            return []
        limits: dict[str, tuple[int, int]] = {
            name: (soft_limit(spec.inherited, name, hard), hard)
            for name, (_, hard) in own_limits().items()
            if name != "as"
        }
        if self.name == "podman":  # One --ulimit drops all the defaults of containers.conf.
            limits["nproc"] = get_limit(resource.RLIMIT_NPROC)
            limits["memlock"] = get_limit(resource.RLIMIT_MEMLOCK)
        for name in limits.keys() & RUNTIMES_OWN_LIMITS:
            (soft, hard), most = limits[name], RUNTIMES_OWN_LIMITS[name]
            limits[name] = (min(soft, most), min(hard, most))
        return [
            f"--ulimit={name}=" + ":".join(str(-1 if each == UNLIMITED else each) for each in both)
            for name, both in limits.items()
        ]

    def _gpu_options(self, order: Start) -> list[str]:
        if self.name == "podman":
            return [f"--device=nvidia.com/gpu={gpu}" for gpu in order.gpus]
        return [f'--gpus="device={",".join(order.gpus)}"'] if order.gpus else []


def find_runtime(choice: str = "auto") -> ContainerRuntime | None:
    """Return a runtime whose engine answers, or None. `choice` is `auto`, `none` or a name."""
    if choice not in ("auto", "none", *RUNTIMES):
        raise BadInput(f"the container runtime is auto, none, podman or docker, not {choice!r}")
    for name in RUNTIMES:
        program = shutil.which(name) if choice in ("auto", name) else None
        if not program or _ask(program, "ps", "-q") is None:
            continue
        said = _ask(program, "info", f"--format={DOCKER_INFO}") if name == "docker" else ""
        cores, _, security = (said or "").partition(" ")
        return ContainerRuntime(
            name,
            os.path.abspath(program),
            cores=int(cores) if cores.isdecimal() else 0,
            rootless="name=rootless" in security,
        )
    if choice in RUNTIMES:
        raise BadInput(f"{choice} is not installed, or `{choice} ps` fails")
    return None


def _ask(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, timeout=PROBE_TIMEOUT_S, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace")


def _command(order: Start) -> list[str]:
    spec = order.spec
    if not (spec.script or isinstance(spec.command, str)):
        return spec.command
    argv = (
        wrapping.script_command(order, wrapping.new_scratch({})) if spec.script else argv_of(spec)
    )
    umask = f"umask {spec.inherited.umask:04o}" if spec.inherited else ""
    number = LINUX_SIGNALS[spec.signal.name] if spec.signal else 0
    warns = f"{scripts.WARNS}trap 'pass_on {number}' {number}" if number else "\nwarned="
    return ["/bin/sh", "-c", umask + warns + scripts.SHELL, "sh", *argv]


def _umask_warning(spec: JobSpec) -> str:
    """Return a warning if Docker will make the job's files less private than its submitter does."""
    by_shell = spec.script or isinstance(spec.command, str)
    if by_shell or not spec.inherited or not spec.inherited.umask & ~0o022:
        return ""
    return "Docker runs a list of words with the umask 022; write the command as one string"


def _account(plan: ProcessPlan) -> Account:
    return plan.account or Account(os.getuid(), os.getgid(), os.getgroups())


def _passwd_line(plan: ProcessPlan, volumes: list[Volume]) -> str:
    """Return the account's line for the container, or "". Its home is /tmp unless it is mounted."""
    try:
        entry = pwd.getpwuid(_account(plan).uid)
    except KeyError:
        return ""
    mounted = any(Path(entry.pw_dir).is_relative_to(target) for _, target, _ in volumes)
    home = entry.pw_dir if mounted else "/tmp"
    return (
        f"{entry.pw_name}:x:{entry.pw_uid}:{entry.pw_gid}::{home}:/bin/sh" if entry.pw_uid else ""
    )


def _half_of_memory() -> int:
    """Return the size that Linux gives to /dev/shm outside a container."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def _volumes(spec: JobSpec) -> list[Volume]:
    """Return the job's mounts, and that of its working folder.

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
    return volumes


def _bind(source: str, target: str, options: str) -> str:
    """Return the option for one bind mount.

    `--volume` takes more options, but no path with a colon. `--mount` takes a line of CSV.
    """
    if ":" not in source + target:
        return f"--volume={source}:{target}:{options}".removesuffix(":")
    fields = ["type=bind", f"source={source}", f"target={target}"]
    fields += [option for option in options.split(",") if option not in ("", "rw")]
    return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)


def container_variables(variables: dict[str, str], order: Start) -> dict[str, str]:
    """Return the variables with the GPUs numbered from 0, as a container sees its own."""
    inside = variables | {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(order.gpus))))}
    return inside if order.gpus else inside | {"NVIDIA_VISIBLE_DEVICES": "void"}
