"""Copies a pod's log into its attempt's output file, so that the output outlasts the pod.

A log can be resumed only from a whole second. So each line is asked for with its time, and a file
beside the record says how far the copy has come.
"""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog

from rota_services.node_manager.backends.kubernetes.api import CALL_TIMEOUT_S, Api, ApiError
from rota_services.node_manager.backends.kubernetes.objects import CONTAINER
from rota_services.node_manager.output.files import trim

log = structlog.get_logger()

RETRY_S = 1
LAST_TRIES = 10
REMOVED, NOT_FOUND = 400, 404
"""The answers for a container that has been removed, and for a pod that has."""
LONGEST_STAMP = 40
LONGEST_COMPLAINT = 300
ROTATED = b"[rota: the kubelet may have dropped output here before it was copied]\n"
UNREAD = "[rota: the end of the output may be missing. {}]\n"
_NO_LOG = ("unable to retrieve container logs", "no such file or directory")
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.\d+(Z|[+-]\d\d:\d\d) ")


class CopyPosition(msgspec.Struct):
    """How far a log has been copied.

    `last` is the time of the last line, and `copied` counts the bytes of the lines with that time.
    `newest` is the highest time, since output and errors are stamped apart. `size` is the file's.
    """

    last: bytes = b""
    copied: int = 0
    newest: bytes = b""
    size: int = 0

    @property
    def since(self) -> str:
        """The second from which to ask for the log again, or ""."""
        stamp = _STAMP.match(self.last)
        return (stamp[1] + stamp[2]).decode() if stamp else ""


class LogParser:
    """Takes the times off one reading of a log, and drops what `position` has already.

    A kubelet that cannot go on reading ends a good answer with a line that has no time.
    """

    def __init__(self, position: CopyPosition) -> None:
        self._position = position
        self._found = not position.last
        self._to_skip = position.copied
        self._unread = b""
        self._stamp: bytes | None = None
        self._complaint = b""

    @property
    def complaint(self) -> str:
        """What the kubelet has said after the last of the job's lines, or ""."""
        return (self._complaint + self._unread)[:LONGEST_COMPLAINT].decode(errors="replace").strip()

    def feed(self, chunk: bytes) -> bytes:
        """Return the new output in the next bytes of the log."""
        data, start, output = self._unread + chunk, 0, []
        while start < len(data):
            end = data.find(b"\n", start) + 1 or len(data)
            if self._stamp is None:
                stamp = _STAMP.match(data, start)
                if not stamp and end - start < LONGEST_STAMP and data[end - 1 : end] != b"\n":
                    break
                # A line without a time is a complaint of the kubelet's, and not the job's.
                self._stamp, start = (stamp[0], stamp.end()) if stamp else (b"", start)
            if self._stamp:
                output.append(self._take(self._stamp, data[start:end]))
                self._complaint = b""
            else:
                self._complaint = (self._complaint + data[start:end])[:LONGEST_COMPLAINT]
            if data[end - 1 : end] == b"\n":
                self._stamp = None
            start = end
        self._unread = data[start:]
        return b"".join(output)

    def _take(self, stamp: bytes, text: bytes) -> bytes:
        position, note = self._position, b""
        if stamp == position.last:
            self._found, skipped = True, min(self._to_skip, len(text))
            self._to_skip, text = self._to_skip - skipped, text[skipped:]
        elif not self._found and stamp <= position.newest:
            return b""
        else:
            note = b"" if self._found else ROTATED
            self._found, self._to_skip = True, 0
            position.last, position.copied = stamp, 0
            position.newest = max(position.newest, stamp)
        position.copied += len(text)
        return note + text


class OutputCopier:
    """Copies one pod's log from its creation on. It must end with `finish` or `close`."""

    def __init__(
        self, api: Api, namespace: str, pod: str, output: Path, saved: Path, most_bytes: int
    ) -> None:
        self._api, self._namespace, self._pod = api, namespace, pod
        self._output, self._saved, self._most_bytes = output, saved, most_bytes
        self._position = CopyPosition()
        with suppress(OSError, msgspec.DecodeError):
            self._position = msgspec.json.decode(saved.read_bytes(), type=CopyPosition)
        self._finishing = asyncio.Event()
        self._following = asyncio.create_task(self._follow())

    async def finish(self) -> None:
        """Copy the rest of a log that has ended. If that cannot be had, the output says so."""
        self._finishing.set()
        # The log of a deleted pod can be had only from the stream that is already open.
        before = None
        while not self._following.done() and self._position != before:
            before = msgspec.structs.replace(self._position)
            await asyncio.wait([self._following], timeout=CALL_TIMEOUT_S)
        complete = self._following.done() and self._following.result()
        self.close()
        for tries_left in reversed(range(LAST_TRIES)):
            try:
                await self._copy()
                return
            except (ApiError, OSError) as error:
                deleted = isinstance(error, ApiError) and error.status in (REMOVED, NOT_FOUND)
                if deleted or not tries_left:
                    with suppress(OSError):
                        self._append(b"" if complete else UNREAD.format(error).encode())
                    return
            await asyncio.sleep(RETRY_S)

    def close(self) -> None:
        self._following.cancel()

    async def _follow(self) -> bool:
        """Copy the log as it is written, and return whether it was last read to its end."""
        complete = False
        while True:
            try:
                await self._copy(follow="true")
                complete = True
            except ApiError as error:
                complete &= error.status in (REMOVED, NOT_FOUND)
            except OSError as error:
                complete = False
                log.warning("cannot save a job's output", pod=self._pod, reason=str(error))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._finishing.wait(), RETRY_S)
            if self._finishing.is_set():
                return complete

    async def _copy(self, **query: str) -> None:
        position = msgspec.structs.replace(self._position)
        query |= {"container": CONTAINER, "timestamps": "true"}
        query |= {"sinceTime": position.since} if position.since else {}
        parser = LogParser(position)
        self._append(b"")
        async for chunk in self._api.read_log(self._namespace, self._pod, **query):
            if output := parser.feed(chunk):
                self._append(output, position)
        if said := parser.complaint:
            removed = any(words in said for words in _NO_LOG)
            raise ApiError(f"The kubelet says: {said}", REMOVED if removed else 0)

    def _append(self, output: bytes, position: CopyPosition | None = None) -> None:
        """Write after the saved position, so that a crash in between repeats nothing."""
        self._output.parent.mkdir(0o711, parents=True, exist_ok=True)
        self._output.touch(0o600)
        with self._output.open("ab") as file:
            file.truncate(min(self._position.size, file.tell()))
            file.write(output)
        if self._most_bytes:
            trim(str(self._output), self._most_bytes)
        size = self._output.stat().st_size
        self._position = msgspec.structs.replace(position or self._position, size=size)
        scratch = self._saved.with_suffix(".new")
        scratch.write_bytes(msgspec.json.encode(self._position))
        scratch.replace(self._saved)
