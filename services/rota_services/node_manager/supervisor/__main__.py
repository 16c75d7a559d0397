"""Runs the supervisor's loop. `client` starts it, and hands it a listening socket and a lock.

It serves one manager at a time, and reads all that one has sent before it greets the next, so a
`Hello` misses nothing. It never waits for the manager, which may be frozen.
"""

import ctypes
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from rota_events.clocks import uptime_us
from rota_services.node_manager.supervisor.jobs import JobRunner
from rota_services.node_manager.supervisor.journal import Journal
from rota_services.node_manager.supervisor.protocol import (
    REVISION,
    VERSION,
    Hello,
    LineBuffer,
    SupervisorRequest,
)

PR_SET_CHILD_SUBREAPER = 36
READ_BYTES = 1 << 16
LONGEST_SLEEP_MS = 1000  # poll's own clock stops while the machine sleeps

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(list[SupervisorRequest]).decode


class ManagerConnection:
    """The connection to one node-manager, which never blocks."""

    def __init__(self, connection: socket.socket, jobs: JobRunner) -> None:
        connection.setblocking(False)
        self.connection = connection
        self.unsent = encode(Hello(VERSION, os.getpid(), jobs.kept(), REVISION)) + b"\n"
        self._jobs = jobs
        self._lines = LineBuffer()
        jobs.unsent_reports.clear()

    def read(self) -> bool:
        """Carry out the requests that have come, and return whether the manager is there."""
        try:
            data = self.connection.recv(READ_BYTES)
        except BlockingIOError:
            return True
        except OSError:
            return False
        for line in self._lines.feed(data):
            for request in decode(line):
                self._jobs.handle(request)
        return bool(data)

    def write(self) -> None:
        jobs = self._jobs
        while self.unsent or (jobs.unsent_reports and jobs.report_at_us <= uptime_us()):
            if not self.unsent:
                self.unsent = encode(list(self._jobs.unsent_reports.values())) + b"\n"
                self._jobs.unsent_reports.clear()
            try:
                self.unsent = self.unsent[self.connection.send(self.unsent) :]
            except OSError:
                return  # it is slow, or `read` will find it gone


def serve(listener: socket.socket, jobs: JobRunner, child_exits: int) -> None:
    manager: ManagerConnection | None = None
    while True:
        jobs.reap()
        deadline_us = jobs.run_timers()
        if manager:
            manager.write()
            if jobs.unsent_reports and not manager.unsent:
                deadline_us = min(deadline_us or jobs.report_at_us, jobs.report_at_us)
        wait_ms = None
        if deadline_us is not None:
            wait_ms = min(max(0, (deadline_us - uptime_us() + 999) // 1000), LONGEST_SLEEP_MS)
        poll = select.poll()
        poll.register(child_exits, select.POLLIN)
        if manager:
            poll.register(manager.connection, select.POLLIN | select.POLLOUT * bool(manager.unsent))
        else:
            poll.register(listener, select.POLLIN)
        leaving = not manager and not jobs.needed
        ready = poll.poll(0 if leaving else wait_ms)
        if leaving and not ready:
            return
        for file, _ in ready:
            if file == child_exits:
                os.read(child_exits, READ_BYTES)
            elif manager is None:
                manager = ManagerConnection(listener.accept()[0], jobs)
            elif not manager.read():
                manager.connection.close()
                manager = None
                jobs.lose_manager()


def reset_signals() -> None:
    """Undo what `nohup` or a shell's `&` had the manager ignore, or jobs would inherit it."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        with suppress(OSError):
            signal.signal(number, signal.SIG_DFL)


def watch_children() -> int:
    """Return a file that becomes readable whenever a child, or a job's orphan, has exited."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return reader


def main(journal: str, listener: str, lock: str) -> None:
    for inherited in (listener, lock):
        os.set_inheritable(int(inherited), False)
    os.chdir("/")
    reset_signals()
    if os.fork():  # so that it is nobody's child, to be reaped or killed along with them
        os._exit(0)
    child_exits = watch_children()
    serve(socket.socket(fileno=int(listener)), JobRunner(Journal(Path(journal))), child_exits)


if __name__ == "__main__":
    main(*sys.argv[1:])
