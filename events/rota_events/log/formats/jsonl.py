"""Reading and writing facts as JSON Lines.

A block of lines as Rota exports them is decoded whole, by type. A block with anything else in it is
read again line by line, which accepts what can mean only one thing and reports the rest.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, count
from typing import Any

import msgspec

from rota_events.errors import BadInput, did_you_mean
from rota_events.facts import FACT_TYPES, AnyFact, Entry, Fact
from rota_events.log.citations import citation_of
from rota_events.log.formats.base import LogFormat
from rota_events.log.formats.log_input import Block, LogInput, Warn
from rota_events.log.formats.timestamps import parse_timestamp
from rota_events.times import rfc3339

MAX_WARNINGS = 50
LOOK_AHEAD_BYTES = 1 << 20

# A wrong value in one of these is an error. Any other optional field is passed over with a warning,
# since another program may give it a meaning of its own.
_STRICT_FIELDS = {"max", "guaranteed", "count", "seen", "placeholder", "replaces", "exit_code"}
_ID_FIELDS = ("job", "node", "allocation", "queue", "name", "user", "replaces", "for")
_START = re.compile(rb'\s*\{.*"type"\s*:\s*"')
_FIELD_AT_FAULT = re.compile(r"at `\$\.(\w+)")


class NotJson(BadInput):
    """A line, or a value of an array, is not a JSON object."""


class JsonLines(LogFormat):
    """Reads one fact from each line, as `rota log export` prints them."""

    @staticmethod
    def sniff(file: LogInput) -> bool:
        return bool(_START.match(file.first_block()))

    def read(self) -> Iterator[Entry]:
        return chain.from_iterable(self._decode(look_ahead=True))

    def follow(self) -> Iterator[Iterable[Entry]]:
        return self._decode(look_ahead=False)

    def blocks(self) -> Iterator[Block]:
        """Yield the file as blocks that hold one JSON value on each line."""
        return self.file.blocks()

    def _decode(self, look_ahead: bool) -> Iterator[Iterable[Entry]]:
        return _FactDecoder(self.file.name, self.file.warn).read(self.blocks(), look_ahead)


class _SeqAndTime(msgspec.Struct, gc=False):
    seq: int | None = None
    at: str | int | float | None = None


_decode_facts = msgspec.json.Decoder(AnyFact).decode_lines
_decode_places = msgspec.json.Decoder(_SeqAndTime).decode_lines
_encode = msgspec.json.Encoder().encode
_entry: Any = partial(tuple.__new__, Entry)


def fact_lines(entries: Iterable[Entry]) -> Iterator[bytes]:
    """Yield each fact as a line of JSON, with its `seq`, its `at` and any citation."""
    at_us, at = None, b""
    for entry in entries:
        if entry.at_us != at_us:
            at_us, at = entry.at_us, rfc3339(entry.at_us).encode()
        fields = _encode(entry.fact)[1:]
        if citation := citation_of(entry):
            fields = b"%s,%s" % (fields[:-1], _encode(citation.fields())[1:])
        yield b'{"seq":%d,"at":"%s",%s\n' % (entry.seq, at, fields)


def json_lines(name: str, block: Block, warn: Warn) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object in the block, with the number of its line."""
    lines = block.data.split(b"\n")
    for number, line in enumerate(lines, block.line):
        line = line.removeprefix(codecs.BOM_UTF8).strip(b" \t\x0c\x1a,")
        if not line:
            continue
        try:
            values = msgspec.json.Decoder().decode_lines(line)
        except (ValueError, RecursionError) as error:
            last = number == block.line + len(lines) - 1
            if last and line.startswith((b"{", b"\0")) and _is_cut(line, error):
                warn(f"{name}, line {number}: the last line is cut; using what came before")
                return
            cause = "not UTF-8 text" if "utf-8" in str(error).lower() else f"not JSON ({error})"
            raise NotJson(f"{name}, line {number}: {cause}") from None
        for value in values:
            if not isinstance(value, dict):
                raise NotJson(f"{name}, line {number}: not a JSON object")
            yield number, value


def _is_cut(line: bytes, error: Exception) -> bool:
    return "truncated" in str(error) or not line.endswith(b"}")


class _FactDecoder:
    """Turns blocks of JSON lines into entries.

    A fact with no `seq` follows the one before, and one with no `at` shares its time.
    """

    def __init__(self, name: str, warn: Warn) -> None:
        self._name, self._warn = name, warn
        self._warned: set[str] = set()
        self._seq = self._at_us = self._known = self._unknown = 0

    def read(self, blocks: Iterator[Block], look_ahead: bool) -> Iterator[Iterable[Entry]]:
        """Yield the entries, a block at a time. Use up each batch before taking the next.

        With `look_ahead`, facts before the first `at` take that time, and not the year 1970.
        """
        for block in chain(self._up_to_the_first_time(blocks) if look_ahead else (), blocks):
            yield self._decode_whole(block.data) or self._decode_by_line(block)
        if not self._known:
            found = "has no fact of a known type" if self._unknown else "holds no facts"
            raise BadInput(f"{self._name} {found}")

    def _up_to_the_first_time(self, blocks: Iterator[Block]) -> list[Block]:
        seen, size = [], 0
        while size < LOOK_AHEAD_BYTES and (block := next(blocks, None)):
            seen.append(block)
            size += len(block.data)
            with suppress(BadInput, ValueError):  # Named when its line is read.
                for _, fields in json_lines(self._name, block, lambda warning: None):
                    if fields.get("at") not in (None, ""):
                        self._at_us = parse_timestamp(fields["at"])
                        return seen
        return seen

    def _decode_whole(self, data: bytes) -> list[Entry]:
        """Return the block's entries, or none if any line needs a closer look."""
        try:
            facts, places = _decode_facts(data), _decode_places(data)
            seqs = range(self._seq + 1, self._seq + 1 + len(facts))
            given = [place.seq for place in places]
            if given != list(seqs) and given.count(None) != len(given):
                return []
            spellings = [place.at for place in places]
            times = {at: parse_timestamp(at) for at in set(spellings) if at is not None}
        except (ValueError, RecursionError):
            return []
        at_us = self._at_us
        moments = [at_us := times.get(at, at_us) for at in spellings]  # type: ignore[arg-type]
        self._seq += len(facts)
        self._known += len(facts)
        self._at_us = at_us
        return list(map(_entry, zip(count(seqs.start), moments, facts)))

    def _decode_by_line(self, block: Block) -> Iterator[Entry]:
        for line, fields in json_lines(self._name, block, self._warn):
            try:
                self._advance(line, fields)
                fact = self._fact(line, fields)
            except (ValueError, RecursionError) as error:
                raise BadInput(f"{self._name}, line {line}: {error}") from None
            if fact is not None:
                self._known += 1
                yield Entry(self._seq, self._at_us, fact)

    def _advance(self, line: int, fields: dict[str, Any]) -> None:
        """Set the current `seq` and time from this line."""
        expected = seq = self._seq + 1
        if fields.get("seq") not in (None, ""):
            try:
                seq = msgspec.convert(fields["seq"], int, strict=False)
            except msgspec.ValidationError:
                raise ValueError(f"`seq` is {fields['seq']!r:.60}, not a whole number") from None
        if seq > expected and self._seq:
            self._warn_once(
                "gap", line, f"`seq` jumps from {self._seq} to {seq}: facts may be missing"
            )
        elif seq < expected and self._seq:
            self._warn_once(
                "order", line, f"`seq` {seq} follows {self._seq}; using the order of the lines"
            )
        self._seq = seq
        if fields.get("at") not in (None, ""):
            self._at_us = parse_timestamp(fields["at"])

    def _fact(self, line: int, fields: dict[str, Any]) -> Fact | None:
        tag = fields.get("type")
        if not isinstance(tag, str):
            raise ValueError("a fact needs a `type`, as a string")
        kind = FACT_TYPES.get(tag)
        if kind is None:
            self._unknown += 1
            if tag not in self._warned and len(self._warned) < MAX_WARNINGS:
                hint = did_you_mean(tag, FACT_TYPES)
                self._warn_once(tag, line, f"skipping facts of the unknown type {tag!r:.80}{hint}")
            return None
        with suppress(msgspec.ValidationError):
            return msgspec.convert(fields, kind)
        return self._convert_leniently(line, _normalized(fields), kind)

    def _convert_leniently(self, line: int, fields: dict[str, Any], kind: type[Fact]) -> Fact:
        tag = fields["type"]
        try:
            return msgspec.convert(fields, kind, strict=False)
        except msgspec.ValidationError as error:
            found = _FIELD_AT_FAULT.search(str(error))
            optional = {f.encode_name for f in msgspec.structs.fields(kind) if not f.required}
            if not found or found[1] not in optional - _STRICT_FIELDS:
                raise ValueError(f"{tag}: {error}") from None
            self._warn_once(f"{tag} {found[1]}", line, f"ignoring `{found[1]}` of {tag}: {error}")
            del fields[found[1]]
        return self._convert_leniently(line, fields, kind)

    def _warn_once(self, topic: str, line: int, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self._warn(f"{self._name}, line {line}: {message}")


def _normalized(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields without nulls, and with ids that were written as numbers as text."""
    tidy = {name: value for name, value in fields.items() if value is not None}
    for name in _ID_FIELDS:
        if type(tidy.get(name)) is int:
            tidy[name] = str(tidy[name])
    if isinstance(tidy.get("absent"), list):
        tidy["absent"] = [str(each) if type(each) is int else each for each in tidy["absent"]]
    return tidy
