"""Reading and writing the full export, from which the records can be rebuilt.

It has the same lines of facts as a plain export, and the first fact of each record carries the rest
of that record under `record`. Both directions go through untyped JSON, which keeps the order of the
fields. So a record comes back byte for byte, whichever version wrote it, and its hash proves that
it did.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

import msgspec

from rota_events.log.chain import DamagedLog, Head, Link, decode_link, extend
from rota_events.log.formats.base import OnDamage
from rota_events.log.formats.json_array import JsonArray
from rota_events.log.formats.jsonl import JsonLines, NotJson, json_lines
from rota_events.log.formats.log_input import Block, LogInput
from rota_events.times import rfc3339

_encode = msgspec.json.Encoder().encode

_Line = tuple[int, dict[str, Any]]


class FullExport(JsonLines):
    """Reads a full export, whether it is still JSON Lines or was reformatted as an array."""

    def __init__(self, file: LogInput) -> None:
        super().__init__(file)
        self._layout = JsonArray(file) if JsonArray.sniff(file) else JsonLines(file)

    @staticmethod
    def sniff(file: LogInput) -> bool:
        try:
            first = next(_objects(FullExport(file)), None)
        except NotJson:
            return False
        return first is not None and isinstance(first[1].get("record"), dict)

    def blocks(self) -> Iterator[Block]:
        return self._layout.blocks()

    def links(self, damaged: OnDamage | None = None) -> Iterator[Link]:
        return _read_links(self.file.name, _objects(self), damaged)


def _objects(export: FullExport) -> Iterator[_Line]:
    for block in export.blocks():
        yield from json_lines(export.file.name, block, export.file.warn)


def full_lines(links: Iterable[Link]) -> Iterator[bytes]:
    """Yield the export's lines. The last record is marked, so that a cut export is noticed."""
    for link, following in pairwise(chain(links, [None])):
        if link is not None:
            yield from record_lines(link, last=following is None)


def record_lines(link: Link, last: bool = False) -> Iterator[bytes]:
    """Yield one record's lines."""
    fields = msgspec.json.decode(link.stored)
    facts, fields["facts"] = fields["facts"], len(fields["facts"])
    extra = {"record": fields | {"hash": link.hash} | ({"last": True} if last else {})}
    at = rfc3339(link.record.at_us)
    for seq, fact in enumerate(facts, link.record.seq):
        yield _encode({"seq": seq, "at": at} | fact | extra) + b"\n"
        extra = {}


def _read_links(name: str, lines: Iterator[_Line], damaged: OnDamage | None) -> Iterator[Link]:
    """Rebuild the records. One that is whole but altered goes to `damaged`, and is read anyway."""
    head, last = Head(), False
    for line in lines:
        number = head.number + 1
        header = line[1].get("record")
        if not isinstance(header, dict):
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
    if not last:
        raise DamagedLog(name, "the export ends before it", head.number + 1)


def _stored(
    name: str, number: int, header: dict[str, Any], first: _Line, rest: Iterator[_Line]
) -> bytes:
    """Return the bytes of the record that begins on the line `first`."""
    size = header.get("facts")
    if type(size) is not int or not 0 < size < 2**62:
        raise DamagedLog(name, f"line {first[0]} does not say how many facts it has", number)
    del first[1]["record"]
    lines = [first, *islice(rest, size - 1)]
    if len(lines) < size or any("record" in fields for _, fields in lines):
        raise DamagedLog(name, f"facts are missing after line {first[0]}", number)
    facts = [{k: v for k, v in fields.items() if k not in ("seq", "at")} for _, fields in lines]
    return _encode(header | {"facts": facts})
