"""The stored form of what is derived from the records: snapshots, and the rows of the indexes."""

import zlib
from collections.abc import Iterable, Iterator
from hashlib import sha256

import msgspec

from rota_events.facts import (
    AllocationFact,
    AllocationMade,
    AllocationStopping,
    ArrayFinished,
    ArrayTrimmed,
    ClockStepped,
    Fact,
    Finished,
    GroupFormed,
    InputRefused,
    JobDeferred,
    JobFact,
    JobFinished,
    JobLocked,
    JobRecalled,
    JobReserved,
    JobSent,
    JobSubmitted,
    JobUnlocked,
    NodeFact,
    NodeObserved,
    NodeRequested,
    PoolBlocked,
    PoolCapped,
    PoolUnblocked,
    QueueConfigured,
    QueueDropped,
    Submitted,
)
from rota_events.log.record import Record
from rota_events.state import Snapshot
from rota_events.state.entities import Job

SNAPSHOT_VERSION = 1
"""Raise it when the same facts come to fold into another state: old snapshots then go unused."""

CLOCK = "(the clock)"
"""The id under which the steps of the clock are indexed."""

_encode = msgspec.json.Encoder().encode
_decode_job = msgspec.json.Decoder(Job).decode
_decode_snapshot = msgspec.json.Decoder(Snapshot).decode


def _checksum(record_hash: str, body: bytes) -> str:
    """Return a snapshot's checksum. It covers the record's hash, so another log's fails."""
    digest = sha256(record_hash.encode())
    digest.update(body)
    return f"{SNAPSHOT_VERSION}:{digest.hexdigest()}"


def pack_snapshot(snapshot: Snapshot, record_hash: str) -> tuple[int, str, bytes]:
    """Return the snapshot's size before compression, its checksum and its stored bytes."""
    encoded = _encode(snapshot)
    body = zlib.compress(encoded, 1)
    return len(encoded), _checksum(record_hash, body), body


def unpack_snapshot(checksum: object, body: object, record_hash: str) -> Snapshot | None:
    """Return the stored snapshot, or None if it is damaged or of another version."""
    if not isinstance(body, bytes) or checksum != _checksum(record_hash, body):
        return None
    try:
        return _decode_snapshot(zlib.decompress(body))
    except msgspec.DecodeError:
        return None


def finished_rows(record: Record, finished: Iterable[Job]) -> Iterator[tuple[object, ...]]:
    """Yield a row of the `finished` table for each job that the record finished."""
    ends: dict[str, list[int]] = {}
    for seq, fact in enumerate(record.facts, record.seq):
        if type(fact) is JobFinished or type(fact) is ArrayFinished:
            ends.setdefault(fact.job, []).append(seq)
    for job in finished:
        body = _encode(job)
        yield ends[job.id].pop(0), job.id, job.name, job.user, job.seen, zlib.crc32(body), body


def unpack_job(checksum: object, body: object) -> Job | None:
    """Return the job in a row of the `finished` table, or None if the row is damaged."""
    if not isinstance(body, bytes) or checksum != zlib.crc32(body):
        return None
    try:
        return _decode_job(body)
    except msgspec.DecodeError:
        return None


def key_rows(record: Record) -> list[tuple[str, str, int, str]]:
    """Return the record's rows for the `keys` table. A refusal has a row with no job."""
    return [
        (fact.user, fact.key, seq, fact.job if isinstance(fact, Submitted) else "")
        for seq, fact in enumerate(record.facts, record.seq)
        if getattr(fact, "key", "") and isinstance(fact, (Submitted, InputRefused))
    ]


def mentioned(fact: Fact) -> list[str]:
    """Return the jobs, allocations, nodes, queues and pools that a fact names.

    Some of the names may be empty.
    """
    if isinstance(fact, AllocationFact):
        if isinstance(fact, AllocationMade):
            return [fact.allocation, fact.job, fact.node, fact.replaces or ""]
        if isinstance(fact, AllocationStopping):
            return [fact.allocation, fact.for_ or ""]
        return [fact.allocation]
    if isinstance(fact, JobFact):
        return [fact.job, *_other_ids(fact)]
    if isinstance(fact, NodeObserved):
        return [fact.node, *fact.absent]
    if isinstance(fact, NodeRequested):
        return [fact.node, fact.pool]
    if isinstance(fact, NodeFact):
        return [fact.node]
    if isinstance(fact, GroupFormed):
        return [fact.group, *fact.jobs]
    if isinstance(fact, ClockStepped):
        return [CLOCK]
    if isinstance(fact, (QueueConfigured, QueueDropped)):
        return [fact.queue]
    return [fact.pool] if isinstance(fact, (PoolBlocked, PoolCapped, PoolUnblocked)) else []


def _other_ids(fact: JobFact) -> list[str]:
    if isinstance(fact, (JobLocked, JobReserved)):
        return fact.nodes
    if isinstance(fact, (Finished, ArrayTrimmed)):
        return [fact.cause]
    if isinstance(fact, JobSubmitted) and fact.array:
        return [fact.queue, fact.array]
    if isinstance(fact, Submitted):
        return [fact.queue]
    if isinstance(fact, JobSent):
        return [fact.node]
    if isinstance(fact, (JobUnlocked, JobRecalled)):
        return [fact.for_]
    return fact.awaited if isinstance(fact, JobDeferred) else []


def places_of_ids(record: Record) -> dict[str, list[int]]:
    """Return, for each id, the indexes of the record's facts that name it."""
    places: dict[str, list[int]] = {}
    for place, fact in enumerate(record.facts):
        for name in mentioned(fact):
            places.setdefault(name, []).append(place)
    return places


def mentions_in(records: Iterable[Record]) -> dict[str, list[int]]:
    """Return, for each id, the numbers of the records that name it."""
    found: dict[str, list[int]] = {}
    for record in records:
        for name in {name for fact in record.facts for name in mentioned(fact)}:
            found.setdefault(name, []).append(record.number)
    found.pop("", None)
    return found
