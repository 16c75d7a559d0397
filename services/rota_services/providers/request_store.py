"""Keeps the request for each machine in a JetStream bucket that all queue-watchers share.

A request can be replaced only by somebody who has read the last one, so two can never both win a
name. Requests expire long after the log says that the node was created or given up.
"""

from base64 import urlsafe_b64encode
from typing import NamedTuple

import msgspec
from nats.js.errors import BucketNotFoundError, KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from rota_events.bus.nats import NatsBus
from rota_events.bus.work_queue import API_TIMEOUT_S, STREAM
from rota_events.protocol.wire import decode, encode
from rota_services.providers.core import MachineRequest

BUCKET = "ROTA_MACHINES"
KEPT_S = 7 * 24 * 3600

_REQUEST = msgspec.json.Decoder(MachineRequest)


class StoredRequest(NamedTuple):
    request: MachineRequest
    revision: int


class RequestStore:
    """Reads and replaces one cluster's requests. Its methods raise what nats-py raises."""

    def __init__(self, bucket: KeyValue, cluster: str) -> None:
        self._bucket = bucket
        self._cluster = cluster

    @classmethod
    async def open(cls, bus: NatsBus, cluster: str) -> "RequestStore":
        """Open the bucket on the current connection.

        A new one has as many copies as the work queue.
        """
        streams = bus.client.jetstream(timeout=API_TIMEOUT_S)
        try:
            bucket = await streams.key_value(BUCKET)
        except BucketNotFoundError:
            copies = (await streams.stream_info(STREAM)).config.num_replicas or 1
            bucket = await streams.create_key_value(bucket=BUCKET, ttl=KEPT_S, replicas=copies)
        return cls(bucket, cluster)

    async def read(self, node: str) -> StoredRequest:
        try:
            entry = await self._bucket.get(self._key(node))
        except KeyNotFoundError as missing:
            return StoredRequest(MachineRequest(), getattr(missing.entry, "revision", None) or 0)
        return StoredRequest(decode(entry.value or b"", _REQUEST), entry.revision or 0)

    async def replace(
        self, node: str, last: StoredRequest, request: MachineRequest
    ) -> StoredRequest | None:
        """Store the request in place of `last`, or return None if somebody else was first."""
        try:
            revision = await self._bucket.update(self._key(node), encode(request), last.revision)
        except KeyWrongLastSequenceError:
            return None
        return StoredRequest(request, revision)

    def _key(self, node: str) -> str:
        return urlsafe_b64encode(f"{self._cluster}/{node}".encode()).decode()
