"""Claims on machines' names, in a JetStream bucket that all queue-watchers share.

A claim is replaced only by one who has read the last, so two can never both win a name. Claims
expire long after the log has taken over: it says by then that the node was created or given up.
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
    """Its methods raise what nats-py does."""

    def __init__(self, bucket: KeyValue, cluster: str) -> None:
        self._bucket = bucket
        self._cluster = cluster

    @classmethod
    async def open(cls, bus: NatsBus, cluster: str) -> "RequestStore":
        """On the current connection. A new bucket gets as many copies as the work queue has."""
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
        """None if somebody else has replaced `last`."""
        try:
            revision = await self._bucket.update(self._key(node), encode(request), last.revision)
        except KeyWrongLastSequenceError:
            return None
        return StoredRequest(request, revision)

    def _key(self, node: str) -> str:
        return urlsafe_b64encode(f"{self._cluster}/{node}".encode()).decode()
