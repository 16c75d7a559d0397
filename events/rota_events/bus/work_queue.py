"""The JetStream work queue that holds submissions until they are committed.

The stream refuses new messages when full, and never drops old ones. A submission above the
payload limit is stored as parts that no consumer reads, and then one message that names them:
so it enters the queue whole or not at all, and goes to a single queue-watcher.
"""

import asyncio
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from nats import errors, js
from nats.aio.client import Client
from nats.aio.msg import Msg

from rota_events.bus.base import (
    MAX_QUEUED_BYTES,
    MAX_QUEUED_SUBMISSIONS,
    Delivery,
    Message,
    NoAnswer,
    NobodyListening,
    Note,
    QueueFull,
)
from rota_events.bus.parts import REPLY_HEADER, split
from rota_events.errors import BadInput, Unreachable
from rota_events.protocol import subjects
from rota_events.protocol.wire import encode

NATS_ERRORS = (errors.Error, OSError, TimeoutError)

STREAM = "ROTA_SUBMISSIONS"
CONSUMER = "queue-watcher"
PARTS_HEADER = "Rota-Parts"
STORE_FAILED = 10077
WRONG_LAST_SEQUENCE = 10071

API_TIMEOUT_S = 10
BRIEF_TIMEOUT_S = 2
"""The timeout of calls that are repeated anyway.

A frozen JetStream leader is silent, and only a repeat reaches the next one.
"""
SLOWEST_BYTES_PER_S = 100_000
ACK_WAIT_S = 3
KEEP_ALIVE_S = 1.0
MAX_UNSETTLED = 1000
PULL_BATCH = 250
ORPHAN_AGE_S = 600
CHECK_STORE_S = 5


def lost_its_files(error: BaseException) -> bool:
    """Return whether JetStream failed because a stream's files are gone.

    A server whose store was removed under it keeps such a stream, and can never write it again.
    """
    return isinstance(error, js.errors.APIError) and bool(
        re.search(r"\bopen .*: no such file or directory", error.description or "")
    )


async def ensure_stream(client: Client, copies: int = 1) -> None:
    """Create the stream if it is missing.

    One that exists is left as it is, so that an operator may give it replicas or room.
    """
    try:
        await client.jetstream(timeout=BRIEF_TIMEOUT_S).stream_info(STREAM)
    except js.errors.NotFoundError:
        await client.jetstream(timeout=API_TIMEOUT_S).add_stream(
            name=STREAM,
            subjects=[subjects.ALL_SUBMIT, subjects.ALL_PARTS],
            retention=js.api.RetentionPolicy.WORK_QUEUE,
            discard=js.api.DiscardPolicy.NEW,
            max_msgs=MAX_QUEUED_SUBMISSIONS,
            max_bytes=MAX_QUEUED_BYTES,
            num_replicas=copies,
        )


async def declare_consumer(client: Client) -> "js.api.ConsumerInfo":
    """Create the queue-watchers' consumer, or leave it as it is.

    The server writes to the stream's folder either way, so this also tests its store.
    """
    return await client.jetstream(timeout=BRIEF_TIMEOUT_S).add_consumer(
        STREAM,
        durable_name=CONSUMER,
        filter_subject=subjects.ALL_SUBMIT,
        ack_policy=js.api.AckPolicy.EXPLICIT,
        ack_wait=ACK_WAIT_S,
        max_ack_pending=MAX_UNSETTLED,
    )


async def has_queued(client: Client, subject: str) -> bool:
    """Return False if the stream certainly holds no message with this subject.

    A submitter may not use JetStream's API. So this sends a message with a condition that cannot
    hold, and the refusal names the subject's last sequence, which is 0 if there is none.
    """
    never = {js.api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(1 << 62)}
    try:
        await client.jetstream(timeout=BRIEF_TIMEOUT_S).publish(subject, b"", headers=never)
    except js.errors.NoStreamResponseError:
        return False
    except js.errors.APIError as error:
        return error.err_code != WRONG_LAST_SEQUENCE or not str(error.description).endswith(": 0")
    except NATS_ERRORS:
        pass
    return True


async def store(client: Client, message: Message, part_bytes: int, may_create: bool) -> None:
    """Put a submission in the work queue, in parts if it is larger than `part_bytes`.

    Only with `may_create` is a missing stream created, since accounts may keep JetStream's API from
    clients. A queue-watcher then creates it.
    """
    if not client.is_connected:
        raise NobodyListening("not connected")
    subject, data, reply = message
    headers = {REPLY_HEADER: reply}
    append = partial(_append, client, may_create)
    try:
        if len(data) > part_bytes:
            whole = os.urandom(8).hex()
            for index, part in enumerate(split(data, part_bytes)):
                await append(subjects.part(subject, whole, index), part, None)
            headers[PARTS_HEADER] = f"{whole} {index + 1}"
            data = b""
        await append(subject, data, headers)
    except js.errors.APIError as error:
        if error.err_code == STORE_FAILED and "maximum" in str(error.description):
            raise QueueFull from None
        reason = error.description or "JetStream is not enabled"
        kind = NoAnswer if lost_its_files(error) else Unreachable  # a queue-watcher repairs that
        raise kind(f"NATS did not store the submission: {reason}") from None
    except NATS_ERRORS as error:
        raise NoAnswer(f"NATS did not confirm the submission: {error}") from None


async def _append(
    client: Client, may_create: bool, subject: str, data: bytes, headers: dict[str, str] | None
) -> None:
    """Do as JetStream's `publish` does. That would load all of `js`, which is slow."""
    timeout_s = BRIEF_TIMEOUT_S + len(data) / SLOWEST_BYTES_PER_S
    try:
        answer = await client.request(subject, data, timeout_s, headers=headers)
    except errors.NoRespondersError:
        if not may_create:
            raise NobodyListening("no queue-watcher has made the work queue yet") from None
        await ensure_stream(client)
        answer = await client.request(subject, data, timeout_s, headers=headers)
    receipt = json.loads(answer.data)
    if "error" in receipt:
        raise js.errors.APIError.from_error(receipt["error"])
    if "seq" not in receipt:
        raise errors.Error("the answer is not JetStream's")


class _Unsettled(NamedTuple):
    receipt: str
    parts: str


class Consumer:
    """Delivers the work queue's submissions, and keeps them from others until they are settled.

    It keeps a pull request open, so that a submission is delivered the moment it is stored.
    """

    def __init__(
        self,
        client: Callable[[], Client],
        publish: Callable[[str, bytes], None],
        note: Note,
    ) -> None:
        self._client = client
        self._publish = publish
        self._note = note
        self._unsettled: dict[int, _Unsettled] = {}
        self._created: datetime | None = None
        self._first_position = 0
        self._single_copy = False
        self.problem = "it has not been opened yet"

    async def run(self, handler: Callable[[Delivery], None]) -> None:
        last_reason = ""
        try:
            while True:
                try:
                    await self._consume(self._client(), handler)
                except NATS_ERRORS as error:
                    self.problem = str(error) or "no answer"
                    if self._client().is_connected and last_reason != str(error):
                        self._note("work queue unavailable", reason=(last_reason := str(error)))
                raise_if_cancelled()
                await asyncio.sleep(KEEP_ALIVE_S / 5)
        finally:
            for each in self._unsettled.values():
                self._publish(each.receipt, b"-NAK")
            self._unsettled.clear()

    def settle(self, position: int) -> None:
        if delivered := self._unsettled.pop(position, None):
            self._publish(delivered.receipt, b"+ACK")
            if delivered.parts:
                self._purge({"filter": delivered.parts})

    def _purge(self, request: dict[str, str | int]) -> None:
        self._publish(f"$JS.API.STREAM.PURGE.{STREAM}", encode(request))

    async def _consume(self, client: Client, handler: Callable[[Delivery], None]) -> None:
        """Deliver submissions until this connection breaks."""
        if not client.is_connected:
            return
        await self._prepare(client)
        self.problem = ""
        arrived: asyncio.Queue[Msg] = asyncio.Queue()
        subscription = await client.subscribe(client.new_inbox(), cb=arrived.put)
        chores = [
            asyncio.create_task(each) for each in (self._keep_alive(), self._purge_orphans(client))
        ]
        try:
            now = asyncio.get_running_loop().time
            check_at = now() + CHECK_STORE_S
            while client.is_connected:
                raise_if_cancelled()
                if now() >= check_at and self._single_copy:
                    check_at = now() + CHECK_STORE_S
                    if await _is_store_gone(client):
                        return
                await self._pull(client, subscription.subject, arrived, handler)
        finally:
            for chore in chores:
                chore.cancel()
            with suppress(*NATS_ERRORS):
                await subscription.unsubscribe()

    async def _prepare(self, client: Client) -> None:
        await ensure_stream(client)
        streams = client.jetstream(timeout=BRIEF_TIMEOUT_S)
        # A stream with other copies is not lost with one server's store, and must not be deleted.
        self._single_copy = (await streams.stream_info(STREAM)).config.num_replicas == 1
        try:
            consumer = await declare_consumer(client)
        except js.errors.APIError as error:
            if self._single_copy and lost_its_files(error):
                await self._replace_stream(client)
            raise
        if self._created not in (None, consumer.created):
            # A stream made anew counts from 1 again: an old receipt would settle the wrong one.
            self._unsettled.clear()
            self._first_position += 1 << 64
        self._created = consumer.created
        if (consumer.num_ack_pending or 0) > len(self._unsettled):
            # What a dead queue-watcher held is older than the rest: let it come back first.
            await asyncio.sleep(ACK_WAIT_S + KEEP_ALIVE_S / 2)

    async def _replace_stream(self, client: Client) -> None:
        """Replace a stream whose files are gone with an empty one that has the same settings."""
        streams = client.jetstream(timeout=API_TIMEOUT_S)
        config = (await streams.stream_info(STREAM)).config
        if await _is_store_gone(client):  # or else another queue-watcher has just replaced it
            await streams.delete_stream(STREAM)
            self._note("work queue replaced", reason="NATS has lost its files, and what they held")
            await streams.add_stream(config)

    async def _pull(
        self,
        client: Client,
        inbox: str,
        arrived: asyncio.Queue[Msg],
        handler: Callable[[Delivery], None],
    ) -> None:
        request = encode({"batch": PULL_BATCH, "expires": int(KEEP_ALIVE_S * 1e9)})
        await client.publish(f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{CONSUMER}", request, inbox)
        for _ in range(PULL_BATCH):
            async with asyncio.timeout(2 * KEEP_ALIVE_S):
                received = await arrived.get()
            if not received.reply:
                status = (received.headers or {}).get("Status")
                if status == "408":
                    return
                raise errors.Error(f"the pull was answered with status {status}")
            await self._deliver(client, received, handler)

    async def _deliver(
        self, client: Client, received: Msg, handler: Callable[[Delivery], None]
    ) -> None:
        position = self._first_position + received.metadata.sequence.stream
        if position in self._unsettled:
            return
        headers = received.headers or {}
        data, problem, parts = received.data, "", ""
        if label := headers.get(PARTS_HEADER):
            whole, _, total = label.partition(" ")
            try:
                data = await _read_parts(client, received.subject, whole, total)
                parts = subjects.part(received.subject, whole, "*")
            except BadInput as error:
                problem = str(error)
        self._unsettled[position] = _Unsettled(received.reply, parts)
        message = Message(received.subject, data, headers.get(REPLY_HEADER, ""))
        more = received.metadata.num_pending > 0 or received.metadata.num_delivered > 1
        handler(Delivery(position, message, problem, more))

    async def _keep_alive(self) -> None:
        while True:
            for each in self._unsettled.values():
                self._publish(each.receipt, b"+WPI")
            await asyncio.sleep(KEEP_ALIVE_S)

    async def _purge_orphans(self, client: Client) -> None:
        """Delete old parts that no queued submission names. A client that died left them."""
        streams = client.jetstream(timeout=API_TIMEOUT_S)
        with suppress(*NATS_ERRORS):
            while client.is_connected:
                old = (await streams.stream_info(STREAM)).state.last_seq
                await asyncio.sleep(ORPHAN_AGE_S)
                consumer = await streams.consumer_info(STREAM, CONSUMER)
                if old and not consumer.num_pending and not consumer.num_ack_pending:
                    self._purge({"filter": subjects.ALL_PARTS, "seq": old + 1})


def raise_if_cancelled() -> None:
    """Raise a cancellation that nats-py swallowed, as it does with one during a flush."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def _is_store_gone(client: Client) -> bool:
    try:
        await declare_consumer(client)
    except NATS_ERRORS as error:
        return lost_its_files(error)
    return False


async def _read_parts(client: Client, subject: str, whole: str, total: str) -> bytes:
    if not (total.isascii() and total.isdigit() and len(total) < 9 and len(whole) <= 64):
        raise BadInput(f"its {PARTS_HEADER} header is malformed")
    streams = client.jetstream(timeout=API_TIMEOUT_S)
    data = bytearray()
    for index in range(int(total)):
        try:
            part = await streams.get_last_msg(STREAM, subjects.part(subject, whole, index))
        except js.errors.NotFoundError:
            raise BadInput(f"part {index + 1} of {total} is missing") from None
        data += part.data or b""
    return bytes(data)
