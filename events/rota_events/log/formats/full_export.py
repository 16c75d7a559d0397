"""The full export: the same lines of facts, with all that rebuilds the records.

The first fact of each record carries the rest of that record under `record`, so whatever reads
facts reads this too. Both ways go through untyped JSON, which keeps the order of the fields: a
record comes back byte for byte, whichever version wrote it, and its hash proves that it did.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

import msgspec

from rota_events.errors import BadInput
from rota_events.log.chain import DamagedLog, Head, Link, decode_link, extend
from rota_events.log.formats.jsonl import json_lines
from rota_events.log.formats.text import Block, Warn
from rota_events.times import rfc3339

_encode = msgspec.json.Encoder().encode

Line = tuple[int, dict[str, Any]]


class FactsOnly(BadInput):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} holds only facts, and this needs the records: "
            "give the SQLite log, or what `rota log export --full` prints"
        )


def full_lines(links: Iterable[Link]) -> Iterator[bytes]:
    """The last record is marked, so that an export cut between two records is found."""
    for link, following in pairwise(chain(links, [None])):
        if link is not None:
            yield from record_lines(link, last=following is None)


def record_lines(link: Link, last: bool = False) -> Iterator[bytes]:
    fields = msgspec.json.decode(link.stored)
    facts, fields["facts"] = fields["facts"], len(fields["facts"])
    extra = {"record": fields | {"hash": link.hash} | ({"last": True} if last else {})}
    at = rfc3339(link.record.at_us)
    for seq, fact in enumerate(facts, link.record.seq):
        yield _encode({"seq": seq, "at": at} | fact | extra) + b"\n"
        extra = {}


def read_links(
    name: str,
    blocks: Iterable[Block],
    warn: Warn,
    damaged: Callable[[DamagedLog], None] | None = None,
) -> Iterator[Link]:
    """With `damaged`, a record that is whole but was altered goes there, and is read anyway."""
    lines = (line for block in blocks for line in json_lines(name, block, warn))
    head, last = Head(), False
    for line in lines:
        number = head.number + 1
        header = line[1].get("record")
        if not isinstance(header, dict):
            if number == 1:
                raise FactsOnly(name)
            raise DamagedLog(name, f"line {line[0]} belongs to no record", number)
        last, expected = header.pop("last", False), header.pop("hash", None)
        link = decode_link(name, number, _stored(name, number, header, line, lines))
        try:
            if link.hash != expected:
                raise DamagedLog(name, f"it does not match its hash (line {line[0]})", number)
            extend(name, head, link)
        except DamagedLog as damage:
            if damaged is None:
                raise
            damaged(damage)
        head = link.head
        yield link
    if not head.number:
        raise BadInput(f"{name} holds no facts")
    if not last:
        raise DamagedLog(name, "the export ends before it", head.number + 1)


def _stored(
    name: str, number: int, header: dict[str, Any], first: Line, rest: Iterator[Line]
) -> bytes:
    size = header.get("facts")
    if type(size) is not int or not 0 < size < 2**62:
        raise DamagedLog(name, f"line {first[0]} does not say how many facts it has", number)
    del first[1]["record"]
    lines = [first, *islice(rest, size - 1)]
    if len(lines) < size or any("record" in fields for _, fields in lines):
        raise DamagedLog(name, f"facts are missing after line {first[0]}", number)
    facts = [{k: v for k, v in fields.items() if k not in ("seq", "at")} for _, fields in lines]
    return _encode(header | {"facts": facts})
