"""The hash chain, by which records are checked whatever stored them.

A record names the hash of the one before, and a `Head` says where the chain ends. So a changed
byte, a gap, a fork and a cut tail are all found by the same walk.
"""

from typing import NamedTuple

import msgspec

from rota_events.clock_steps import step_of
from rota_events.errors import BadInput
from rota_events.log.record import FORMAT, Record, decode_record, encode_record, hash_of


class DamagedLog(BadInput):
    """A log fails a check. If a record is at fault, `number` is the first untrustworthy one."""

    def __init__(self, source: object, cause: str, number: int | None = None) -> None:
        place = "" if number is None else f" at record {number}"
        super().__init__(
            f"{source} is damaged{place}: {cause}. `rota log salvage` copies its undamaged records."
        )
        self.cause = cause
        self.number = number


class Head(NamedTuple):
    """The end of a chain: its last record's number, hash, last fact and time."""

    number: int = 0
    hash: str = ""
    seq: int = 0
    at_us: int = 0


class Link(NamedTuple):
    """A record with the bytes that were stored, and their hash."""

    record: Record
    stored: bytes
    hash: str

    @property
    def head(self) -> Head:
        return Head(self.record.number, self.hash, self.record.last_seq, self.record.at_us)


def seal(record: Record) -> Link:
    """Encode and hash a record."""
    stored = encode_record(record)
    return Link(record, stored, hash_of(stored))


class _Versioned(msgspec.Struct):
    format: int


def require_format(source: object, version: int) -> None:
    """Refuse a log that a newer Rota wrote in a newer format."""
    if version > FORMAT:
        raise BadInput(
            f"{source} has log format {version}, and this Rota reads up to format {FORMAT}: "
            "upgrade Rota to read it"
        )


def checked_hash(source: object, number: int, stored: bytes, expected: str | None) -> str:
    """Return the hash of a record's bytes. Raises `DamagedLog` if another was `expected`."""
    digest = hash_of(stored)
    if expected is not None and digest != expected:
        raise DamagedLog(source, "its bytes do not match its hash", number)
    return digest


def decode_link(source: object, number: int, stored: bytes, expected: str | None = None) -> Link:
    """Decode the bytes that should be record `number`, and should have the `expected` hash."""
    digest = checked_hash(source, number, stored, expected)
    try:
        record = decode_record(stored)
    except (ValueError, RecursionError) as error:
        require_format(source, _format_of(stored))
        raise DamagedLog(source, f"it cannot be decoded ({error})", number) from None
    require_format(source, record.format)
    if record.number != number:
        raise DamagedLog(source, f"record {record.number} is stored in its place", number)
    return Link(record, stored, digest)


def _format_of(stored: bytes) -> int:
    try:
        return msgspec.json.decode(stored, type=_Versioned).format
    except (ValueError, RecursionError):
        return FORMAT


def chain_error(head: Head, record: Record) -> str:
    """Return the reason why the record cannot follow `head`, or an empty text if it can."""
    if record.number != head.number + 1:
        return f"record {record.number} follows record {head.number}"
    if record.previous != head.hash:
        return "it does not name the hash of the record before it"
    if record.seq != head.seq + 1:
        return f"its first fact is {record.seq}, where {head.seq + 1} is next"
    if not record.facts:
        return "it has no facts"
    if head.number and record.at_us < head.at_us + min(step_of(record.facts[0]), 0):
        return "its time is before that of the record before it"
    return ""


def extend(source: object, head: Head, link: Link) -> Head:
    """Return the chain's end after this link. Raises `DamagedLog` if it cannot follow `head`."""
    if cause := chain_error(head, link.record):
        raise DamagedLog(source, cause, head.number + 1)
    return link.head
