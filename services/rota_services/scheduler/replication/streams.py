"""Wraps the JetStream calls that a scheduler makes. Any doubt raises `StreamUnavailable`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from rota_events.bus import work_queue
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput
from rota_services.scheduler.replication.frames import is_acknowledged

LOG_STREAM, LOG_SUBJECT = "ROTA_LOG", "rota.log"
LEASE_STREAM, LEASE_SUBJECT = "ROTA_SEAT", "rota.seat"  # stored in NATS, so never renamed

OLDEST_SAFE_SERVER = (2, 10, 27)
PART_BYTES = 256 << 10
LOG_TIMEOUT_S = 3.0
LEASE_TIMEOUT_S = 1.0

NO_SUCH_STREAM = 10059
NOT_CLUSTERED = 10074


class StreamUnavailable(Exception):
    """JetStream gave no usable answer, and the call may be tried again.

    `answered` says that the server is reachable, and JetStream is what failed.
    """

    def __init__(self, reason: str, answered: bool = False) -> None:
        super().__init__(reason)
        self.answered = answered


class StreamMissing(StreamUnavailable):
    """The stream does not exist."""


class StreamOvertaken(StreamUnavailable):
    """The stream does not end where an append expected it to."""


class StreamUnwritable(StreamUnavailable):
    """The server has lost the stream's files, and can never write it again."""


_KINDS = {NO_SUCH_STREAM: StreamMissing, work_queue.WRONG_LAST_SEQUENCE: StreamOvertaken}


def require_safe_server(version: str, copies: int) -> None:
    """Raise BadInput if this version of nats-server cannot safely keep so many copies."""
    if copies > 1 and tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST_SAFE_SERVER:
        oldest = ".".join(map(str, OLDEST_SAFE_SERVER))
        raise BadInput(
            f"{copies} copies of the log need nats-server {oldest} or later, and this is "
            f"{version}, which can drop or fork acknowledged records when a server fails. "
            "Upgrade NATS, or use --replicas 1."
        )


class Stream:
    """Reads, appends to and configures one JetStream stream.

    `append_failure` is the error of the last append, unless it had none or only came second.
    """

    def __init__(self, bus: NatsBus, name: str, subject: str, timeout_s: float) -> None:
        self.name = name
        self.append_failure: StreamUnavailable | None = None
        self._bus = bus
        self._subject = subject
        self._timeout_s = timeout_s

    @property
    def part_bytes(self) -> int:
        return min(PART_BYTES, self._bus.part_bytes)

    @contextmanager
    def _jetstream(self, timeout_s: float | None = None) -> Iterator[JetStreamContext]:
        if not self._bus.connected:
            raise StreamUnavailable("not connected to NATS")
        try:
            yield self._bus.client.jetstream(timeout=timeout_s or self._timeout_s)
        except APIError as error:
            if error.err_code == NOT_CLUSTERED:
                raise BadInput("more than one copy needs a cluster of NATS servers") from None
            kind = _KINDS.get(error.err_code or 0, StreamUnavailable)
            if work_queue.lost_its_files(error):
                kind = StreamUnwritable
            reason = error.description or "JetStream is not enabled, or not ready"
            raise kind(f"{self.name}: {reason}", answered=True) from None
        except work_queue.NATS_ERRORS as error:
            raise StreamUnavailable(f"{self.name}: {str(error) or 'no answer'}") from None
        finally:
            work_queue.raise_if_cancelled()

    async def info(self) -> api.StreamInfo:
        with self._jetstream() as streams:
            return await streams.stream_info(self.name)

    async def get(self, sequence: int | None = None) -> api.RawStreamMsg | None:
        """Return the message at `sequence`, or by default the last, or None if there is none."""
        with self._jetstream() as streams:
            try:
                subject = None if sequence else self._subject
                return await streams.get_msg(self.name, sequence, subject)
            except NotFoundError as error:
                if error.err_code == NO_SUCH_STREAM:
                    raise
                return None

    async def append(self, after: int, message: bytes) -> bool:
        """Return whether the message is certainly stored straight after `after`.

        After False, it still may be.
        """
        headers = {api.Header.EXPECTED_LAST_SEQUENCE.value: str(after)}
        self.append_failure = None
        try:
            with self._jetstream() as streams:
                receipt = await streams.publish(self._subject, message, headers=headers)
        except StreamOvertaken:
            return False
        except StreamUnavailable as error:
            self.append_failure = error
            return False
        return receipt.stream == self.name and is_acknowledged(after, receipt.seq)

    async def has_lost_its_last(self) -> bool:
        """Return whether the stream counts a last message that it cannot give."""
        last = (await self.info()).state.last_seq
        return (
            bool(last) and not await self.get(last) and (await self.info()).state.last_seq == last
        )

    async def ensure(self, copies: int, max_bytes: int = -1, max_msgs: int = -1) -> None:
        """Create the stream, or grow it if it exists."""
        try:
            await self.grow(copies, max_bytes)
        except StreamMissing:
            with self._jetstream(work_queue.API_TIMEOUT_S) as streams:
                await streams.add_stream(
                    name=self.name,
                    subjects=[self._subject],
                    num_replicas=copies,
                    max_bytes=max_bytes,
                    max_msgs=max_msgs,
                    discard=api.DiscardPolicy.OLD,
                    deny_delete=True,
                    deny_purge=True,
                )

    async def grow(self, copies: int = 1, max_bytes: int = -1) -> None:
        """Raise the stream's copies and size.

        Neither is ever lowered, so that schedulers which disagree do no harm.
        """
        config = (await self.info()).config
        room = config.max_bytes or -1
        wanted = replace(
            config,
            num_replicas=max(copies, config.num_replicas or 1),
            max_bytes=max(max_bytes, room) if room > 0 else config.max_bytes,
        )
        self.require_safe(wanted.num_replicas or 1)
        if wanted != config:
            with self._jetstream(work_queue.API_TIMEOUT_S) as streams:
                await streams.update_stream(wanted)

    def require_safe(self, copies: int) -> None:
        with self._jetstream():
            version = self._bus.client.connected_server_version
            require_safe_server(f"{version.major}.{version.minor}.{version.patch}", copies)

    async def delete(self) -> None:
        with suppress(StreamMissing), self._jetstream(work_queue.API_TIMEOUT_S) as streams:
            await streams.delete_stream(self.name)

    async def copy_submissions(self, copies: int) -> None:
        """Give the work queue this many copies.

        A queue-watcher or a client may have made it with one.
        """
        with self._jetstream():
            await work_queue.ensure_stream(self._bus.client, copies)
        await Stream(self._bus, work_queue.STREAM, "", self._timeout_s).grow(copies)


def log_stream(bus: NatsBus) -> Stream:
    return Stream(bus, LOG_STREAM, LOG_SUBJECT, LOG_TIMEOUT_S)


def lease_stream(bus: NatsBus) -> Stream:
    return Stream(bus, LEASE_STREAM, LEASE_SUBJECT, LEASE_TIMEOUT_S)
