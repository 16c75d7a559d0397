"""Starts a process as the leader of a new session, and says whose fault it is if that fails.

`posix_spawn` is several times faster than `fork`, but can neither change account nor enter a
cgroup, and its child can only inherit a folder, a umask and limits that the supervisor takes on for
the moment. So a job is forked only if it needs more, or if this Python was built without
`posix_spawn`'s `setsid`, as conda's is.
"""

import errno
import os
import resource
import select
import signal
from functools import lru_cache
from typing import NoReturn

import msgspec

from rota_events.inputs import End
from rota_events.model.spec import Inherited, Ulimit
from rota_events.ulimits import NUMBERS, UNLIMITED, own_limits, soft_limit
from rota_services.node_manager import cgroups
from rota_services.node_manager.supervisor.groups import CAN_LABEL, RLIMIT_LOCKS, is_running
from rota_services.node_manager.supervisor.protocol import Account, ProcessPlan, TerminalDevice
from rota_services.node_manager.supervisor.relay import OutputPipe

NOT_FOUND = 127
CANNOT_RUN = 126
EXEC_WAIT_MS = 5000
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
EVERY_SIGNAL = tuple(map(int, signal.valid_signals()))
"""glibc asks the kernel about each signal that it is not told to reset, and then resets it."""
SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EIO)
OWN_LIMITS = {
    number: resource.getrlimit(number)
    for number in [*NUMBERS.values(), *([RLIMIT_LOCKS] if CAN_LABEL else [])]
}
# How far the supervisor can lower its own limits for a moment, and come to no harm.
HARMLESS = {
    resource.RLIMIT_CORE: 0,
    resource.RLIMIT_FSIZE: 0,
    resource.RLIMIT_NOFILE: 256,
    resource.RLIMIT_STACK: 1 << 20,
}

Limits = dict[int, int]
"""Soft limits, by their numbers."""


class CannotStart(Exception):
    def __init__(self, end: End) -> None:
        self.end = end


def node_fault(what: str, error: OSError) -> CannotStart:
    return CannotStart(End(how="start-failed", detail=f"{what}: {error.strerror}", blame="node"))


def job_fault(detail: str, exit_code: int = CANNOT_RUN) -> CannotStart:
    return CannotStart(End(how="start-failed", exit_code=exit_code, detail=detail, blame="job"))


def _unforeseen(error: Exception) -> CannotStart:
    detail = f"the node cannot start a process: {error!r:.200}"
    return CannotStart(End(how="start-failed", detail=detail, blame="node"))


def spawn(
    plan: ProcessPlan, argv: list[str], cgroup: str = "", label: int = 0
) -> tuple[int, OutputPipe | None]:
    """Start the process, and return its pid and the pipe that it writes to, if any.

    It reads the supervisor's input, which is /dev/null. A proxy writes straight to the output file.
    """
    try:
        return _spawn(plan, argv, cgroup, label)
    except CannotStart:
        raise
    except Exception as error:  # The other jobs' exit codes would be lost with the supervisor.
        raise _unforeseen(error) from None


def _spawn(
    plan: ProcessPlan, argv: list[str], cgroup: str, label: int
) -> tuple[int, OutputPipe | None]:
    files = [output := _open_output(plan)]
    try:
        if plan.terminal and argv == plan.argv:
            files.append(terminal := _open_terminal(plan.terminal, plan.account))
            _write_error(output, "this job has a terminal, whose output is not kept")
            return _start(plan, argv, cgroup, label, terminal), None
        if plan.proxy:
            return _start(plan, argv, cgroup, label, output), None
        reader, writer = os.pipe()
        files += [reader, writer]
        if plan.account:  # or it could not open /dev/stderr
            os.fchown(writer, plan.account.uid, plan.account.gid)
        pid = _start(plan, argv, cgroup, label, writer)
        files = [writer]
        return pid, OutputPipe(reader, output)
    except CannotStart as failure:
        _write_error(output, failure.end.detail)
        raise
    finally:
        for file in files:
            os.close(file)


@lru_cache(maxsize=64)
def _changed_limits(ulimits: tuple[tuple[Ulimit, int], ...]) -> tuple[Limits, bool]:
    """Return the job's limits that differ from the supervisor's, and whether they are harmless."""
    inherited = Inherited(umask=0, ulimits=dict(ulimits))
    limits, harmless = {}, True
    for name, (soft, hard) in own_limits().items():
        if (wanted := soft_limit(inherited, name, hard)) != soft:
            number = NUMBERS[name]
            limits[number] = OWN_LIMITS[number][1] if wanted == UNLIMITED else wanted
            harmless &= wanted >= HARMLESS.get(number, soft)
    return limits, harmless


def _start(plan: ProcessPlan, argv: list[str], cgroup: str, label: int, output: int) -> int:
    limits: Limits = {}
    harmless, umask = True, None
    if plan.inherited:
        limits, harmless = _changed_limits(tuple(plan.inherited.ulimits.items()))
        umask = os.umask(plan.inherited.umask)
    if label:
        limits = {**limits, RLIMIT_LOCKS: label}
    try:
        if harmless and not (plan.account or cgroup or plan.terminal):
            try:
                _set_limits(limits)
                return _posix_spawn(plan, argv, output)
            except NotImplementedError:
                pass
            finally:
                for number in limits:
                    resource.setrlimit(number, OWN_LIMITS[number])
        return _fork(plan, argv, cgroup, limits, output)
    finally:
        if umask is not None:
            os.umask(umask)


def _set_limits(limits: Limits) -> None:
    for number, soft in limits.items():
        resource.setrlimit(number, (soft, OWN_LIMITS[number][1]))


def _open_output(plan: ProcessPlan) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    try:
        try:
            output = os.open(plan.output, flags, 0o600)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(plan.output), 0o711, exist_ok=True)
            output = os.open(plan.output, flags, 0o600)
        if plan.account:
            os.chown(plan.output, plan.account.uid, plan.account.gid, follow_symlinks=False)
    except OSError as error:
        raise node_fault(f"cannot write {plan.output}", error) from None
    return output


def _open_terminal(device: TerminalDevice, account: Account | None) -> int:
    try:
        with open(os.open(device.path, os.O_RDWR | os.O_NOCTTY), "rb", 0) as terminal:
            if is_running(device.holder):  # or else this may be somebody else's by now
                os.fchmod(terminal.fileno(), 0o600)
                if account:
                    os.fchown(terminal.fileno(), account.uid, account.gid)
                return os.dup(terminal.fileno())
    except FileNotFoundError:
        pass
    except OSError as error:
        raise job_fault(f"cannot open its terminal: {error.strerror}") from None
    raise job_fault("its terminal was closed before it could start")


def _write_error(output: int, detail: str) -> None:
    try:
        os.write(output, f"rota: {detail}\n".encode())
    except OSError:
        return  # the report carries the same words


def _posix_spawn(plan: ProcessPlan, argv: list[str], output: int) -> int:
    _enter(plan.cwd)
    try:
        return os.posix_spawn(
            _find(argv[0], plan.env),
            argv,
            plan.env,
            file_actions=[(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)],
            setsid=True,
            setsigdef=EVERY_SIGNAL,
        )
    except (OSError, ValueError) as error:
        raise _fault(f"cannot run {argv[0]!r:.200}", error) from None
    finally:
        os.chdir("/")


def _fork(plan: ProcessPlan, argv: list[str], cgroup: str, limits: Limits, output: int) -> int:
    try:
        reader, writer = os.pipe()
        with open(reader, "rb") as complaints:
            try:
                pid = os.fork()
                if pid == 0:
                    _exec_in_child(plan, argv, cgroup, limits, output, writer)
            finally:
                os.close(writer)
            # The pipe closes at exec. A child that hangs before then must not hang the node.
            poll = select.poll()
            poll.register(reader, select.POLLIN)
            complaint = complaints.read() if poll.poll(EXEC_WAIT_MS) else b""
    except OSError as error:
        raise node_fault("cannot start a process", error) from None
    if complaint:
        os.waitpid(pid, 0)
        raise CannotStart(msgspec.json.decode(complaint, type=End))
    return pid


def _exec_in_child(
    plan: ProcessPlan, argv: list[str], cgroup: str, limits: Limits, output: int, complaints: int
) -> NoReturn:
    try:
        if plan.terminal and os.isatty(output):
            os.login_tty(output)
        else:
            os.setsid()
            os.dup2(output, 1)
            os.dup2(output, 2)
        for number in IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        _confine(plan.account, cgroup)
        _enter(plan.cwd)  # only now, so that it is done with the job's own rights
        try:
            program = _find(argv[0], plan.env)
            _set_limits(limits)
            os.execve(program, argv, plan.env)
        except MemoryError:
            raise job_fault("its submitter's limits leave it too little memory") from None
        except (OSError, ValueError) as error:
            raise _fault(f"cannot run {argv[0]!r:.200}", error) from None
    except CannotStart as failure:
        os.write(complaints, msgspec.json.encode(failure.end))
    except Exception as error:
        os.write(complaints, msgspec.json.encode(_unforeseen(error).end))
    finally:
        os._exit(CANNOT_RUN)


def _confine(account: Account | None, cgroup: str) -> None:
    try:
        if cgroup:
            cgroups.enter(cgroup, os.getpid())
        if account:
            os.setgroups(account.groups)
            os.setgid(account.gid)
            os.setuid(account.uid)
    except OSError as error:
        raise node_fault("cannot enter the job's cgroup or account", error) from None


def _enter(cwd: str) -> None:
    try:
        os.chdir(cwd)
    except (OSError, ValueError) as error:
        raise _fault(f"cannot enter the folder {cwd!r:.200}", error) from None


def _find(program: str, env: dict[str, str]) -> str:
    """Return the program's path on the job's PATH. `posix_spawnp` would use the supervisor's."""
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        path = f"{folder or '.'}/{program}"
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise job_fault(f"cannot run {program!r:.200}: it is not on the job's PATH", NOT_FOUND)


def _fault(what: str, error: OSError | ValueError) -> CannotStart:
    if not isinstance(error, OSError):
        return job_fault(f"{what}: {error}")
    if error.errno in SHORTAGES:
        return node_fault(what, error)
    exit_code = NOT_FOUND if error.errno == errno.ENOENT else CANNOT_RUN
    return job_fault(f"{what}: {error.strerror}", exit_code)
