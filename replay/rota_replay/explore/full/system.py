"""Stands in for the operating system: clocks, randomness, sockets, threads and child processes.

The workers have no hooks for this. While a run lasts, each of Rota's modules finds a stand-in under
the name by which it imported `time`, `os.urandom` and the rest. The standard library itself is not
changed, and a stand-in does the real thing for any code that is not a simulated process.
"""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from functools import lru_cache
from io import BytesIO, FileIO
from random import Random
from types import ModuleType, SimpleNamespace
from typing import IO, Any, NamedTuple

import psutil
import structlog
from structlog.typing import EventDict

from rota_replay.explore.full.kernel import EventLoop, Host, Process, Program, running_loop
from rota_replay.explore.full.network import TcpNetwork
from rota_replay.explore.judges.names import Rejected
from rota_replay.explore.run import describe_error

SIMULATED_PACKAGES = ("rota", "rota_events", "rota_services", "nats", "tenacity")
MEMORY_FOLDER = "/dev/shm"
UID = 1000

StandIns = Mapping[tuple[ModuleType, str], Callable[..., object]]
"""By module and name, what to call instead. Each is given the caller's `EventLoop` first."""


class Invocation(NamedTuple):
    """What a child process is started with."""

    host: Host
    args: list[str]
    env: Mapping[str, str]
    stdout: IO[bytes]
    stderr: IO[bytes]


class ProcessHandle:
    """A process as `subprocess`, `asyncio.subprocess` and `psutil` show it."""

    def __init__(self, process: Process, invocation: Invocation | None = None) -> None:
        self.pid = process.pid
        self.send_signal = process.send_signal
        self._process = process
        self._invocation = invocation

    @property
    def returncode(self) -> int | None:
        return self._process.returncode

    def poll(self) -> int | None:
        return self.returncode

    def cmdline(self) -> list[str]:
        return self._process.args

    def uids(self) -> SimpleNamespace:
        return SimpleNamespace(real=UID)

    def kill(self) -> None:
        self._process.send_signal(9)

    async def wait(self) -> int | None:
        if self._process.alive:
            ended = asyncio.Event()
            self._process.on_exit.append(ended.set)
            await ended.wait()
        return self.returncode

    async def communicate(self, _: bytes) -> tuple[bytes, ...]:
        await self.wait()
        assert self._invocation
        files = (self._invocation.stdout, self._invocation.stderr)
        return tuple(each.getvalue() for each in files if isinstance(each, BytesIO))


class System:
    """Answers the calls of one run's processes. `find_program` is the simulated `exec`."""

    def __init__(
        self, network: TcpNetwork, seed: int, find_program: Callable[[Invocation], Program]
    ) -> None:
        self.provoked: list[BaseException] = []
        """The errors that a fault has caused, and that a worker may therefore log."""
        self._network, self._kernel = network, network.kernel
        self._random = Random(f"system {seed}")
        self._find_program = find_program
        self._environments: dict[Process, Mapping[str, str]] = {}

    @contextmanager
    def installed(self, more: StandIns) -> Iterator[None]:
        """Put the stand-ins in place, and work in an empty folder.

        Paths get into the log, so those of the hosts are relative to that folder.
        """
        fast = MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
        with (
            tempfile.TemporaryDirectory(prefix="rota-explore-", dir=fast) as folder,
            chdir(folder),
            _replacing({**self._stand_ins(), **more}),
            self._capturing_logs(),
        ):
            yield

    def _stand_ins(self) -> StandIns:
        kernel = self._kernel

        def wall_ns(loop: EventLoop) -> int:
            return (kernel.now_us + loop.host.wall_ahead_us) * 1000

        def uptime_ns(loop: EventLoop, _: int = 0) -> int:
            return (kernel.now_us + loop.host.uptime_ahead_us) * 1000

        return {
            (time, "time"): lambda loop: wall_ns(loop) / 1e9,
            (time, "time_ns"): wall_ns,
            (time, "monotonic"): EventLoop.time,
            (time, "monotonic_ns"): uptime_ns,
            (time, "clock_gettime_ns"): uptime_ns,
            (os, "urandom"): lambda loop, size: self._random.randbytes(size),
            (os, "getpid"): lambda loop: loop.process.pid,
            (os, "getuid"): lambda loop: UID,
            (os, "killpg"): lambda loop, pid, number: self._child(loop, pid).send_signal(number),
            (socket, "gethostname"): lambda loop: loop.host.name,
            (threading, "Thread"): lambda loop, target, **_: SimpleNamespace(start=target),
            (asyncio, "run"): lambda loop, main: loop.process.start_thread(_as_thread(main)),
            (asyncio, "open_connection"): self._open_connection,
            (asyncio, "create_subprocess_exec"): self._create_subprocess,
            (subprocess, "Popen"): self._spawn,
            (psutil, "pids"): lambda loop: [each.pid for each in loop.host.processes],
            (psutil, "Process"): self._child,
        }

    def _open_connection(self, loop: EventLoop, limit: int, **_: object) -> Program:
        return self._network.connect(loop, limit)

    def _child(self, loop: EventLoop, pid: int) -> ProcessHandle:
        if pid not in self._kernel.processes:
            raise ProcessLookupError(pid)
        return ProcessHandle(self._kernel.processes[pid])

    def _spawn(self, loop: EventLoop, args: Sequence[str], **named: Any) -> ProcessHandle:
        stdout, stderr = _inherited(named.get("stdout")), _inherited(named.get("stderr"))
        env = named.get("env") or self._environments.get(loop.process, {})
        invocation = Invocation(loop.host, list(args), env, stdout, stderr)
        process = self.execute(invocation)
        process.on_exit += [
            each.close for each in (stdout, stderr) if not isinstance(each, BytesIO)
        ]
        return ProcessHandle(process, invocation)

    async def _create_subprocess(self, loop: EventLoop, *args: str, **named: Any) -> ProcessHandle:
        return self._spawn(loop, args, **named)

    def execute(self, invocation: Invocation) -> Process:
        """Start the program that the invocation names."""
        name = f"{invocation.host.name}/{invocation.env.get('ROTA_NODE_NAME', 'child')}"
        process = Process(invocation.host, name, self._find_program(invocation), invocation.args)
        self._environments[process] = invocation.env
        return process

    @contextmanager
    def _capturing_logs(self) -> Iterator[None]:
        earlier, was_configured = structlog.get_config(), structlog.is_configured()
        level = structlog.make_filtering_bound_logger(logging.INFO)
        structlog.configure(processors=[self._note], wrapper_class=level)
        try:
            yield
        finally:
            structlog.configure(**earlier) if was_configured else structlog.reset_defaults()

    def _note(self, _: object, level: str, event: EventDict) -> EventDict:
        """Keep what a process logs. An exception that it survives is still a failure."""
        loop = running_loop()
        if loop and loop.process.alive:
            name, error = loop.process.name, sys.exception() if event.pop("exc_info", 0) else None
            text = event.pop("event")
            line = f"{level}: {text} {event or ''}".strip()
            self._kernel.note(name, line.replace(os.getcwd(), ""))
            if error and (error := error.__cause__ or error) not in self.provoked:
                message = f"{name} logs {text!r}: {describe_error(error)}"
                self._kernel.reject(Rejected("worker-raised", message))
        raise structlog.DropEvent


def _inherited(file: Any) -> IO[bytes]:
    """Return a child's own handle on its parent's file, or else a buffer in place of a pipe."""
    return FileIO(os.dup(file.fileno()), "w") if hasattr(file, "fileno") else BytesIO()


async def _as_thread(main: Program) -> None:
    """Run a thread's coroutine, and then cancel what it leaves behind, as `asyncio.run` does."""
    loop = running_loop()
    assert loop
    try:
        await main
    except Exception as error:
        loop.process.raised(error)
    for task in loop.tasks:
        if task is not asyncio.current_task():
            task.cancel()


@contextmanager
def _replacing(stand_ins: StandIns) -> Iterator[None]:
    """Rebind each global of a simulated module that holds one of these things, or its module."""
    replacements: dict[int, object] = {}
    for (module, name), stand_in in stand_ins.items():
        real = getattr(module, name)
        replacements[id(real)] = either = _either(real, stand_in)
        if not _is_simulated(module.__name__):
            if id(module) not in replacements:
                replacements[id(module)] = copy = ModuleType(module.__name__)
                vars(copy).update(vars(module))
            setattr(replacements[id(module)], name, either)
    with ExitStack() as stack:
        for module, name in _places(frozenset(replacements), len(sys.modules)):
            if (real := getattr(module, name)) and id(real) in replacements:
                stack.callback(setattr, module, name, real)
                setattr(module, name, replacements[id(real)])
        yield


def _either(real: Callable[..., object], stand_in: Callable[..., object]) -> Callable[..., object]:
    def call(*args: object, **named: object) -> object:
        loop = running_loop()
        return stand_in(loop, *args, **named) if loop else real(*args, **named)

    return call


def _is_simulated(module: str) -> bool:
    return module.partition(".")[0] in SIMULATED_PACKAGES


@lru_cache(maxsize=1)
def _places(ids: frozenset[int], modules_loaded: int) -> list[tuple[ModuleType, str]]:
    return [
        (module, name)
        for title, module in list(sys.modules.items())
        if _is_simulated(title)
        for name, value in vars(module).items()
        if id(value) in ids
    ]
