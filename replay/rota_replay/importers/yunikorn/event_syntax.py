"""Finds YuniKorn's event records in the body of a batch or of a stream, however it is laid out."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from rota_events.log.formats import LogInput
from rota_events.log.formats.timestamps import parse_timestamp
from rota_replay.importers.lines import Line, json_object, well_typed
from rota_replay.importers.reader import MALFORMED

INSTANCE = "instance"
"""The message of a line that gives the scheduler's `uuid`, which changes when it restarts."""

_START = re.compile(
    r'"InstanceUUID"\s*:\s*"([^"]*)"|\{(?=\s*"(?!InstanceUUID|LowestID|HighestID|EventRecords)\w+")'
)
_RECORD = re.compile(r'\{\s*"(?:type|objectID|eventChange\w+)"')
_NOT_TEXT = {"timestampNano": int, "resource": dict}
_LONGEST_RECORD = 1 << 16
_decode = json.JSONDecoder().raw_decode


def parse_events(file: LogInput) -> Iterator[Line]:
    """Yield each record, numbered from 0, with `type/eventChangeType/eventChangeDetail`."""
    pieces, position = file.text(), 0
    text, at, ended = "", 0, False
    while True:
        start = _START.search(text, at)
        if start and start[1] is not None:
            at = start.end()
            fields = {"uuid": start[1]}
            yield Line(file.name, position, start[0], fields, INSTANCE, unit="event", counted=False)
            continue
        if start:
            try:
                record, at = _decode(text, start.start())
            except (ValueError, RecursionError):
                if ended or len(text) - start.start() > _LONGEST_RECORD:
                    following = _RECORD.search(text, start.end())
                    at = following.start() if following else len(text)
                    yield Line(file.name, position, text[start.start() : at], unit="event")
                    position += 1
                    continue
            else:
                yield _line(file.name, position, text[start.start() : at], record)
                position += 1
                continue
        if ended:
            return
        piece = next(pieces, None)
        kept = start.start() if start else max(at, len(text) - 256)
        text, at, ended = (
            text[kept:] + (piece or "").encode(errors="replace").decode(),
            0,
            piece is None,
        )


def _line(file: str, position: int, text: str, record: dict[str, Any]) -> Line:
    line = Line(file, position, "", unit="event")
    with suppress(*MALFORMED):
        line.text = msgspec.json.encode(record).decode() if "\n" in text else text
        line.fields = well_typed(json_object(text), _NOT_TEXT)
        codes = record["type"], record.get("eventChangeType", 0), record.get("eventChangeDetail", 0)
        line.at_us = parse_timestamp(line.fields["timestampNano"])
        line.message = "/".join(map(str, codes))
    return line


def amounts_of(line: Line) -> dict[str, int]:
    """Return a record's amounts. A zero is written as an empty object."""
    resources = (line.fields.get("resource") or {}).get("resources") or {}
    return {name: int(each.get("value", 0)) for name, each in resources.items()}
