"""Connects to a node's supervisor, and starts one if there is none.

A supervisor lives exactly as long as it has the lock. Whoever gets the lock makes the socket and
connects before starting the supervisor, so neither side ever waits for the other to appear.
"""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from rota_events.errors import BadInput, RotaError
from rota_events.locks import lock_file
from rota_events.protocol.wire import encode
from rota_services.node_manager.backends.commands import Terminate
from rota_services.node_manager.supervisor.protocol import VERSION, Hello, HelloHeader

JOURNAL_FILE = "ledger"  # stored in nodes' folders, so never renamed
MAX_SOCKET_PATH_BYTES = 100
MAX_LINE_BYTES = 1 << 28
TRIES = 50
RETRY_S = 0.1
LOOK_AGAIN_S = 0.2

Session = tuple[Hello, asyncio.StreamReader, asyncio.StreamWriter]


async def connect(folder: Path) -> Session:
    """Return the supervisor's greeting and the streams to it. `folder` is the supervisor's own."""
    try:
        return await _open_session(folder)
    except (OSError, asyncio.IncompleteReadError) as error:
        problem = error if isinstance(error, OSError) else "it closed the connection at once"
        raise RotaError(
            f"cannot reach the node's supervisor: {problem}; see {folder / 'errors.log'}"
        ) from None


@retry(  # The supervisor may be exiting just now, and the next try then starts another.
    retry=retry_if_exception_type((OSError, asyncio.IncompleteReadError)),
    wait=wait_fixed(RETRY_S),
    stop=stop_after_attempt(TRIES),
    reraise=True,
)
async def _open_session(folder: Path) -> Session:
    connection = await asyncio.to_thread(_connect_or_start, folder)
    reader, writer = await asyncio.open_unix_connection(sock=connection, limit=MAX_LINE_BYTES)
    try:
        return _decode_hello(await reader.readuntil()), reader, writer
    except BaseException:
        writer.close()
        raise


def _decode_hello(line: bytes) -> Hello:
    theirs = msgspec.json.decode(line, type=HelloHeader)
    if theirs.version != VERSION:
        raise BadInput(
            f"this node's supervisor (pid {theirs.pid}) speaks version {theirs.version}, and this "
            f"Rota speaks {VERSION}; use the Rota that started it until its jobs have ended"
        )
    return msgspec.json.decode(line, type=Hello)


def _connect_or_start(folder: Path) -> socket.socket:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (
        _short_path(folder) as short,
        socket.socket(socket.AF_UNIX) as connection,
    ):
        address = str(short / "socket")
        try:
            lock = lock_file(folder / "lock")
        except BlockingIOError:
            connection.connect(address)
            return connection.dup()
        with lock, socket.socket(socket.AF_UNIX) as listener:
            (folder / "socket").unlink(missing_ok=True)
            listener.bind(address)
            listener.listen()
            connection.connect(address)
            _start(folder, listener.fileno(), lock.fileno())
        return connection.dup()


def _start(folder: Path, listener: int, lock: int) -> None:
    module = "rota_services.node_manager.supervisor"
    env = {name: value for name, value in os.environ.items() if not name.startswith("ROTA_")}
    with open(folder / "errors.log", "ab") as errors:
        started = subprocess.run(
            [sys.executable, "-P", "-m", module, folder / JOURNAL_FILE, str(listener), str(lock)],
            stdin=subprocess.DEVNULL,
            stdout=errors,
            stderr=errors,
            env=env,
            pass_fds=(listener, lock),
            start_new_session=True,
        )
    if started.returncode:
        raise RotaError(f"the node's supervisor did not start; see {errors.name}")


@contextmanager
def _short_path(folder: Path) -> Iterator[Path]:
    """Give a path to the folder that fits in a socket's address, of about a hundred bytes."""
    if len(os.fsencode(folder / "socket")) <= MAX_SOCKET_PATH_BYTES:
        yield folder
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        shortcut = Path(scratch, "s")
        shortcut.symlink_to(folder)
        yield shortcut


async def stop_all_jobs(node_folder: Path) -> None:
    """Stop the jobs that a stopped node-manager has left running, and wait until they have ended.

    Each gets TERM, and KILL after its grace.
    """
    folder = node_folder / "supervisor"
    while folder.is_dir():
        hello, _, writer = await connect(folder)
        with closing(writer):
            left = [each.report.allocation for each in hello.kept if not each.report.end]
            if not left:
                return
            writer.write(encode([Terminate(allocation) for allocation in left]) + b"\n")
            await writer.drain()
        await asyncio.sleep(LOOK_AGAIN_S)
