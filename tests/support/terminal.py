"""A command on a real pseudo-terminal, for a test to type into and read from."""

import os
import re
import select
import subprocess
import termios
import time

from tests.support.cluster import PATIENCE


class Window:
    """`seen` is all that the command has shown. `expect` reads on from its last match."""

    def __init__(self, command, env, size=(30, 100)):
        self.master, self._slave = os.openpty()
        self.resize(*size)
        self.modes_at_first = self.modes()
        self.seen, self._matched = b"", 0
        self.process = subprocess.Popen(
            command,
            env=env | {"TERM": "vt100", "SHELL": "/bin/bash"},
            cwd="/",
            preexec_fn=lambda: os.login_tty(os.dup(self._slave)),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.close()
        os.close(self._slave)
        print(self.seen[-3000:].decode(errors="replace"))

    def modes(self):
        return termios.tcgetattr(self._slave)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def close(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        wanted, give_up = re.compile(pattern.encode()), time.monotonic() + PATIENCE
        while not (match := wanted.search(self.seen, self._matched)):
            over = self.process.poll() is not None or time.monotonic() > give_up
            assert self._read() or not over, f"never saw {pattern!r}"
        self._matched = match.end()
        return match[match.lastindex or 0].decode()

    def exit_status(self):
        give_up = time.monotonic() + PATIENCE
        while True:
            status = self.process.poll()
            if not self._read() and status is not None:
                return status
            assert time.monotonic() < give_up, "it did not exit"

    def _read(self):
        files = [] if self.master is None else [self.master]
        if ready := select.select(files, [], [], 0.02)[0]:
            self.seen += os.read(self.master, 1 << 16)
        return bool(ready)
