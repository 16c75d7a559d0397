"""The lines of another program's log: their parts, what follows them, and rotated files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from heapq import merge
from itertools import islice, tee
from typing import Any

import msgspec

from rota_events.log.citations import Citation
from rota_events.log.formats import LogInput

LINES_AHEAD = 2_000
LONGEST_CITED = 2_000
_OVERLAP_REMEMBERED = 1_000


@dataclass(slots=True)
class Line:
    """One line, numbered from 1 in its `file`. `fields` is the JSON object on it, if it has one.

    A built-in reader also fills in the time, and the `message` that says what kind of line it is.
    A `routine` line is known to hold nothing about scheduling, unless a reader finds otherwise.
    One that a reader has made up or repeated is not `counted`.
    """

    file: str
    number: int
    text: str
    fields: dict[str, Any] = field(default_factory=dict)
    message: str = ""
    at_us: int | None = None
    routine: bool = False
    unit: str = "line"
    counted: bool = True
    following: Iterator["Line"] | None = None

    def ahead(self, most: int = LINES_AHEAD) -> Iterator["Line"]:
        """Yield up to `most` of the lines after the one that is being read, without using them up.

        This is for a line that announces what a later line may take back.
        """
        return islice(copy(self.following or iter(())), most)

    def citation(self) -> Citation:
        return Citation(self.file, self.number, self.text[:LONGEST_CITED], self.unit)


Parser = Callable[[LogInput], Iterator[Line]]


def text_lines(file: LogInput) -> Iterator[Line]:
    """Yield the lines that are not blank, out of the JSON in which Docker or journald wrap them."""
    for number, text in file.lines():
        text = text.lstrip("\ufeff").rstrip()
        if text.startswith("{") and (text.startswith('{"log":') or '"MESSAGE"' in text):
            wrapper = json_object(text)
            inner = wrapper.get("log", wrapper.get("MESSAGE"))
            text = inner.rstrip() if isinstance(inner, str) else text
        if text.strip("\x1a"):
            yield Line(file.name, number, text)


def json_object(text: str) -> dict[str, Any]:
    """Return the JSON object that ends the text, after any prefix, or else an empty one."""
    try:
        value: dict[str, Any] = msgspec.json.decode(text[text.index("{") :])
    except (ValueError, RecursionError):
        return {}
    return value


def well_typed(fields: dict[str, Any], others: Mapping[str, type]) -> dict[str, Any]:
    """Return the fields that are texts, or that have the type which `others` gives for them."""
    return {name: value for name, value in fields.items() if type(value) is others.get(name, str)}


def with_lookahead(lines: Iterable[Line]) -> Iterator[Line]:
    """Yield the lines, each of which can look ahead until the next is taken."""
    (following,) = tee(lines, 1)
    for line in following:
        line.following = following
        yield line
        line.following = None


def in_order(parts: Sequence[LogInput], parse: Parser) -> Iterator[Line]:
    """Yield the lines of a log's parts, the oldest part first, and without what they repeat."""
    if len(parts) == 1:
        yield from parse(parts[0])
        return
    tail: deque[Line] = deque(maxlen=_OVERLAP_REMEMBERED)
    for part in sorted(parts, key=lambda part: _span(parse(part))):
        known = {(line.at_us, line.text) for line in tail}
        since_us = min((line.at_us or 0 for line in tail), default=0)
        repeated, overlaps = 0, bool(tail)
        for line in parse(part):
            if overlaps and line.at_us is not None:
                overlaps = line.at_us <= since_us or (line.at_us, line.text) in known
                if not overlaps or (line.at_us == since_us and (since_us, line.text) not in known):
                    overlaps = False
                else:
                    repeated += 1
                    continue
            if line.at_us is not None:
                tail.append(line)
            yield line
        if repeated:
            part.warn(f"{part.name}: skipping {repeated:,} lines that an earlier part covers")


def _span(lines: Iterator[Line]) -> list[int]:
    """Return a part's first few times. One is not enough if a part lasts under a millisecond."""
    return list(islice((line.at_us for line in lines if line.at_us is not None), 1_000))


def by_time(*logs: tuple[Iterable[Line], int]) -> Iterator[Line]:
    """Merge several logs, each given with how many microseconds to add to its times."""

    def timed(lines: Iterable[Line], shift_us: int) -> Iterator[tuple[int, Line]]:
        at_us = 0
        for line in lines:
            at_us = at_us if line.at_us is None else line.at_us + shift_us
            yield at_us, line

    return (line for _, line in merge(*(timed(*each) for each in logs), key=lambda pair: pair[0]))
