"""Shows the lines of another scheduler's log from which facts were translated."""

from collections.abc import Collection, Iterable

from rota.cli.support.output import plain
from rota_events.facts import Entry
from rota_events.log.citations import Citation, citation_of
from rota_events.log.source import Source
from rota_replay.check import Violation

LONGEST_SHOWN = 400


def entries_at(entries: Iterable[Entry], seqs: Collection[int]) -> dict[int, Entry]:
    """Return the entries with these numbers. It reads only as far as the last of them."""
    found: dict[int, Entry] = {}
    for entry in entries if seqs else ():
        if entry.seq in seqs:
            found.setdefault(entry.seq, entry)
            if len(found) == len(seqs):
                break
    return found


def quoted(citation: Citation) -> str:
    """Return the line as `grep -Hn` would print it, cut to a length that can be read."""
    text = " ".join(citation.text.split())
    text = text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."
    place = citation.line if citation.unit == "line" else f"{citation.unit} {citation.line}"
    return plain(f"{citation.file}:{place}: {text}")


def quoted_lines(source: Source, violations: Iterable[Violation]) -> dict[int, str]:
    """Return, by `seq`, the lines on which the violations rest. Rota's own logs have none."""
    seqs = {seq for each in violations for seq in (each.seq, *each.related)}
    entries = entries_at(source.entries(), seqs) if source.format.reading else {}
    return {seq: quoted(cited) for seq, each in entries.items() if (cited := citation_of(each))}
