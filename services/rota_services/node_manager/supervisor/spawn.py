"""Starts a process as the leader of a new session, and says whose fault it is if that fails.

`posix_spawn` is several times faster than `fork`, but can neither change account nor enter a
cgroup. So only the jobs that need one of those are forked, unless this Python was built without
`posix_spawn`'s `setsid`, as conda's is.
"""

import errno
import os
import select
import signal
from contextlib import suppress
from typing import NoReturn

import msgspec

from rota_events.inputs import End
from rota_services.node_manager import cgroups
from rota_services.node_manager.supervisor.protocol import Account, ProcessPlan

NOT_FOUND = 127
CANNOT_RUN = 126
EXEC_WAIT_MS = 5000
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EIO)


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


def spawn(plan: ProcessPlan, argv: list[str], cgroup: str = "") -> int:
    """Start the process and return its pid. It reads the supervisor's input, which is /dev/null."""
    try:
        return _spawn(plan, argv, cgroup)
    except CannotStart:
        raise
    except Exception as error:  # The other jobs' exit codes would be lost with the supervisor.
        raise _unforeseen(error) from None


def _spawn(plan: ProcessPlan, argv: list[str], cgroup: str) -> int:
    output = _open_output(plan)
    try:
        if not (plan.account or cgroup):
            with suppress(NotImplementedError):
                return _posix_spawn(plan, argv, output)
        return _fork(plan, argv, cgroup, output)
    except CannotStart as failure:
        _write_error(output, failure.end.detail)
        raise
    finally:
        os.close(output)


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
            setsigdef=IGNORED_BY_PYTHON,
        )
    except (OSError, ValueError) as error:
        raise _fault(f"cannot run {argv[0]!r:.200}", error) from None
    finally:
        os.chdir("/")


def _fork(plan: ProcessPlan, argv: list[str], cgroup: str, output: int) -> int:
    try:
        reader, writer = os.pipe()
        with open(reader, "rb") as complaints:
            try:
                pid = os.fork()
                if pid == 0:
                    _exec_in_child(plan, argv, cgroup, output, writer)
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
    plan: ProcessPlan, argv: list[str], cgroup: str, output: int, complaints: int
) -> NoReturn:
    try:
        os.setsid()
        os.dup2(output, 1)
        os.dup2(output, 2)
        for number in IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        _confine(plan.account, cgroup)
        _enter(plan.cwd)  # only now, so that it is done with the job's own rights
        try:
            os.execve(_find(argv[0], plan.env), argv, plan.env)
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
            cgroups.enter(cgroup)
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
