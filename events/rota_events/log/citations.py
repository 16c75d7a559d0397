"""Where in another program's log a fact comes from, and how much of that log was read."""

from typing import NamedTuple

from msgspec import Struct

from rota_events.facts import Entry


class Citation(NamedTuple):
    """A line of a file and its text. If the `unit` is `event`, `line` is a position from 0."""

    file: str
    line: int
    text: str
    unit: str = "line"

    @property
    def place(self) -> str:
        """The place in words, such as `line 12 of scheduler.log`."""
        return f"{self.unit} {self.line} of {self.file}"

    def fields(self) -> dict[str, object]:
        """Return the citation as it stands in JSON."""
        return {"file": self.file, "line": self.line, "text": self.text}


class Reading(Struct):
    """What a pass over another scheduler's files understood.

    `limits` say what the files cannot show, and `unjudged` are rules that they so cannot break.
    """

    format: str
    lines: int = 0
    unknown_lines: int = 0
    limits: list[str] = []
    unjudged: list[str] = []


class CitedEntry(Entry):
    """An entry that was translated from a line. It is a plain `Entry` to code that does not ask."""

    citation: Citation


def cited(entry: Entry, citation: Citation | None) -> Entry:
    """Return the entry with this citation, or as it is if there is none."""
    if citation is None:
        return entry
    result = CitedEntry(*entry)
    result.citation = citation
    return result


def citation_of(entry: Entry) -> Citation | None:
    """Return the line from which the entry was translated, if it was."""
    return getattr(entry, "citation", None)
