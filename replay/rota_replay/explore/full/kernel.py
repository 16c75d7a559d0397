"""Runs many asyncio programs in one thread, on virtual time and in a fixed order.

A `Kernel` has the one queue of callbacks. A `Process` on a `Host` has an `EventLoop` for each of
its threads, so it can be frozen or killed by itself. Computing takes no time: the clock moves only
when nothing is ready.
"""

import asyncio
import signal
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import Context
from heapq import heappop, heappush
from itertools import count
from math import ceil
from pathlib import Path
from random import Random
from typing import Any, cast

from rota_events.times import SECOND
from rota_replay.explore.judges.names import Rejected
from rota_replay.explore.run import describe_error
from rota_services.monitoring.monitor import MONITOR, Health, WorkerMonitor

EPOCH_US = 1_767_225_600 * SECOND
MOST_CALLS_IN_AN_INSTANT = 200_000
MOST_CLEANUPS = 100

Program = Coroutine[Any, Any, object]


class Killed(BaseException):
    """Unwinds a coroutine of a dead process, so that it closes its files and frees its locks."""


class ScheduledCall:
    """A callback that waits for its moment. One with no `loop` belongs to the simulation itself."""

    __slots__ = ("args", "callback", "context", "loop")

    def __init__(
        self,
        loop: "EventLoop | None",
        callback: Callable[..., object],
        args: Sequence[object],
        context: Context | None = None,
    ) -> None:
        self.loop = loop
        self.callback: Callable[..., object] | None = callback
        self.args = args
        self.context = context

    def cancel(self) -> None:
        self.callback, self.args = None, ()

    def cancelled(self) -> bool:
        return self.callback is None


class Kernel:
    """Keeps true time, and makes the calls that are due. `rejected` is the first judge's no."""

    def __init__(self, seed: int) -> None:
        self.now_us = 0
        self.rejected: Rejected | None = None
        self.processes: dict[int, Process] = {}
        self.ready: deque[ScheduledCall] = deque()
        self.numbers = count(1)
        self.random = Random(f"kernel {seed}").random
        self.notes: list[tuple[int, str, str]] = []
        """What each process logged and what was done to it, as the time, a name and a text."""
        self._timers: list[tuple[int, int, ScheduledCall]] = []
        self._stopped = False

    def between(self, low: int, high: int) -> int:
        return low + int(self.random() * (high - low + 1))

    def note(self, name: str, text: str) -> None:
        self.notes.append((self.now_us, name, text))

    def after(self, delay_us: int, callback: Callable[..., object], *args: object) -> ScheduledCall:
        return self.schedule(delay_us, ScheduledCall(None, callback, args))

    def schedule(self, delay_us: int, call: ScheduledCall) -> ScheduledCall:
        heappush(self._timers, (self.now_us + delay_us, next(self.numbers), call))
        return call

    def stop(self) -> None:
        self._stopped = True

    def reject(self, rejected: Rejected) -> None:
        if not self._stopped:
            self.rejected, self._stopped = rejected, True

    @contextmanager
    def judging(self) -> Iterator[None]:
        """End the run at a judge's objection, which a worker must have no chance to catch."""
        try:
            yield
        except Rejected as rejected:
            self.reject(rejected)

    def run(self) -> None:
        """Make calls until told to stop, and then end every process."""
        outer, monitor = asyncio._get_running_loop(), MONITOR.__dict__
        try:
            with self.judging():
                self._make_calls()
        finally:
            self._stopped = True
            for process in list(self.processes.values()):
                process.kill(0)
            asyncio._set_running_loop(outer)
            MONITOR.__dict__ = monitor

    def _make_calls(self) -> None:
        ready, timers, calls = self.ready, self._timers, 0
        enter(None)
        current = None
        while not self._stopped and (ready or timers):
            if ready:
                call = ready.popleft()
            else:
                at_us, _, call = heappop(timers)
                if at_us > self.now_us:
                    self.now_us, calls = at_us, 0
            if (callback := call.callback) is None:
                continue
            if (loop := call.loop) and loop.parked is not None:
                loop.parked.append(call)
                continue
            if loop is not current:
                enter(current := loop)
            if (calls := calls + 1) > MOST_CALLS_IN_AN_INSTANT:
                raise Rejected("never-rests", f"{loop and loop.process.name} spins")
            try:
                if call.context is None:
                    callback(*call.args)
                else:
                    call.context.run(callback, *call.args)
            except Exception as error:
                if loop is None:
                    raise
                loop.process.raised(error)


def enter(loop: "EventLoop | None") -> None:
    """Make this the running loop, and give its process its own `MONITOR`."""
    asyncio._set_running_loop(cast(asyncio.AbstractEventLoop, loop))
    if loop:
        MONITOR.__dict__ = loop.process.monitor.__dict__


def running_loop() -> "EventLoop | None":
    """Return the loop of the simulated code that is running, or None for any other code."""
    loop: object = asyncio._get_running_loop()
    return loop if isinstance(loop, EventLoop) else None


class Host:
    """A machine, with its clocks and its folder. Each `_until_us` is the end of a fault."""

    def __init__(self, kernel: Kernel, name: str) -> None:
        self.kernel = kernel
        self.name = name
        self.folder = Path(name)
        self.wall_ahead_us = EPOCH_US
        self.uptime_ahead_us = kernel.between(SECOND, 1000 * SECOND)
        self.boots = 1
        self.mute_until_us = self.deaf_until_us = self.slow_until_us = 0
        self.on_power_off: list[Callable[[], None]] = []

    @property
    def processes(self) -> "list[Process]":
        return [each for each in self.kernel.processes.values() if each.host is self]

    def power_off(self) -> None:
        for process in self.processes:
            process.kill()
        for callback in self.on_power_off:
            callback()
        self.boots += 1
        self.uptime_ahead_us = SECOND - self.kernel.now_us


class Process:
    """Runs a program, whose result is its exit status. `on_exit` are called when it has ended."""

    def __init__(self, host: Host, name: str, program: Program, args: Sequence[str] = ()) -> None:
        self.host, self.kernel = host, host.kernel
        self.name = name
        self.args = list(args)
        self.pid = next(self.kernel.numbers)
        self.returncode: int | None = None
        self.monitor = WorkerMonitor()
        self.on_exit: list[Callable[[], object]] = []
        self.on_term: Callable[[], object] | None = None
        self.loops: list[EventLoop] = []
        self.kernel.processes[self.pid] = self
        self.main = self.start_thread(self._run(program))
        self._program = program

    @property
    def alive(self) -> bool:
        return self.returncode is None

    def health(self) -> Health:
        """Return the answer at its /healthz. Its probes read its own host's clocks."""
        outer = running_loop()
        enter(self.loops[0])
        try:
            return self.monitor.health(self.name)
        finally:
            enter(outer)

    def start_thread(self, program: Program) -> "asyncio.Task[object]":
        self.loops.append(loop := EventLoop(self))
        return loop.create_task(program)

    async def _run(self, program: Program) -> None:
        status: object = 0
        try:
            status = await program
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self.raised(error)
        self.kernel.after(0, self.kill, status if isinstance(status, int) else 0)

    def raised(self, error: BaseException) -> None:
        if self.alive:
            self.kernel.reject(Rejected("worker-raised", f"{self.name}: {describe_error(error)}"))

    def send_signal(self, number: int) -> None:
        if number == signal.SIGTERM and self.on_term:
            self.loops[0].call_soon(self.on_term)
        else:
            self.kernel.after(0, self.kill, -number)

    def freeze(self, for_us: int, *, main_thread_only: bool = False) -> None:
        for loop in self.loops[:1] if main_thread_only else self.loops:
            if loop.parked is None:
                loop.parked = []
                self.kernel.after(for_us, self._thaw, loop)

    def _thaw(self, loop: "EventLoop") -> None:
        if self.alive:
            self.kernel.ready.extend(loop.parked or ())
            loop.parked = None

    def kill(self, status: int = -signal.SIGKILL) -> None:
        """End the process at once. Only the simulation's own calls may do this."""
        if not self.alive:
            return
        self.returncode = status
        del self.kernel.processes[self.pid]
        for loop in self.loops:
            loop.parked = []
        for callback in self.on_exit:
            callback()
        with _undoing_writes(self.host.folder) if status < 0 else nullcontext():
            for loop in self.loops:
                enter(loop)
                loop.unwind()
        self._program.close()
        enter(None)


@contextmanager
def _undoing_writes(folder: Path) -> Iterator[None]:
    """Put back the files that the block changes, since a killed process tidies nothing up.

    SQLite's are left alone: what a database holds does not depend on its being closed.
    """
    paths = (each for each in folder.rglob("*") if not each.name.endswith((".db", "-wal", "-shm")))
    before = {path: path.read_bytes() for path in paths if path.is_file()}
    yield
    for path, data in before.items():
        if not path.exists() or path.read_bytes() != data:
            path.write_bytes(data)


class _Task(asyncio.Task[Any]):
    """A task whose place in a set does not depend on its address."""

    def __init__(self, program: Program, number: int, **options: Any) -> None:
        self._number = number
        super().__init__(program, **options)
        self._log_destroy_pending = False

    def __hash__(self) -> int:
        return self._number


class EventLoop:
    """The part of asyncio's event loop that needs no I/O. Calls are `parked` while it is frozen."""

    def __init__(self, process: Process) -> None:
        self.process, self.host, self.kernel = process, process.host, process.kernel
        self.parked: list[ScheduledCall] | None = None if process.alive else []
        self.tasks: dict[asyncio.Task[Any], None] = {}

    def time(self) -> float:
        return (self.kernel.now_us + self.host.uptime_ahead_us) / SECOND

    def call_soon(
        self, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> ScheduledCall:
        self.kernel.ready.append(call := ScheduledCall(self, callback, args, context))
        return call

    call_soon_threadsafe = call_soon

    def call_later(
        self,
        delay: float,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> ScheduledCall:
        delay_us = ceil(delay * SECOND) if delay > 0 else 1
        return self.kernel.schedule(delay_us, ScheduledCall(self, callback, args, context))

    def call_at(
        self,
        when: float,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> ScheduledCall:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=cast(asyncio.AbstractEventLoop, self))

    def create_task(self, program: Program, **options: Any) -> "asyncio.Task[Any]":
        task = _Task(program, next(self.kernel.numbers), loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def run_in_executor(
        self, _: object, work: Callable[..., object], *args: object
    ) -> "asyncio.Future[Any]":
        future = self.create_future()
        takes_us = max(self.kernel.between(50, 5000), self.host.slow_until_us - self.kernel.now_us)
        self.call_later(takes_us / SECOND, settle, future, work, *args)
        return future

    def add_signal_handler(self, number: int, callback: Callable[[], object]) -> None:
        if number == signal.SIGTERM:
            self.process.on_term = callback

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        self.process.raised(context.get("exception") or RuntimeError(context["message"]))

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return not self.process.alive

    def unwind(self) -> None:
        """Finish each coroutine without letting it wait for anything."""
        while self.tasks:
            program = cast(Program, self.tasks.popitem()[0].get_coro())
            with suppress(Killed, Exception, BaseExceptionGroup, asyncio.CancelledError):
                for _ in range(MOST_CLEANUPS):
                    program.throw(Killed())


def settle(future: "asyncio.Future[Any]", work: Callable[..., object], *args: object) -> None:
    """Do the work, even if nobody waits for it any longer, and give the future its outcome."""
    try:
        result = work(*args)
    except Exception as error:
        if not future.done():
            future.set_exception(error)
    else:
        if not future.done():
            future.set_result(result)
