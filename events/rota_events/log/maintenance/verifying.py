"""Verifying a whole log: its hash chain, and that its indexes and snapshots match its records."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from rota_events.log.chain import DamagedLog, Head
from rota_events.log.source import Source
from rota_events.log.sqlite.derived import (
    SNAPSHOT_VERSION,
    finished_rows,
    key_rows,
    mentions_in,
    unpack_job,
)
from rota_events.log.sqlite.reader import END, LogReader, MissingArchive
from rota_events.log.sqlite.writer import fold_record
from rota_events.state import State


class Verification(NamedTuple):
    """The result of verifying a log. `sound` is the end of the records that passed."""

    sound: Head
    damage: DamagedLog | None = None


def verify(source: Source) -> Verification:
    """Check everything in the log, up to the first damage."""
    log, sound = source.log, Head()
    try:
        if log is None:
            for link in source.links():
                sound = link.head
            return Verification(sound)
        try:
            for sound in _verify_file(log):  # noqa: B007 - the last one is the result
                pass
        except MissingArchive as missing:
            source.warn(f"{missing}. Only the records still in the log are verified.")
            for link in log.links(log.archived + 1):
                sound = link.head
        _verify_pages(log)
    except DamagedLog as damage:
        return Verification(sound, damage)
    return Verification(sound)


def _verify_file(log: LogReader) -> Iterator[Head]:
    """Check a SQLite log, and yield the end of each record that passes.

    An index is compared by the sum of its rows' hashes, which needs no memory and no order.
    """
    try:
        end = log.head
    except DamagedLog:
        with suppress(DamagedLog):
            yield from (link.head for link in log.walk(1, END))
        raise
    state, indexed = State(), min(log.mentions_upto, end.number)
    sums = {"finished jobs": 0, "keys": 0, "ids": 0}
    for link in log.walk(1, end.number, end):
        record = link.record
        if finished := fold_record(state, record):
            sums["finished jobs"] += _sum(row[:5] for row in finished_rows(record, finished))
        sums["keys"] += _sum(row for row in key_rows(record) if row[3])
        if record.number <= indexed:
            sums["ids"] += _sum((name, record.number) for name in mentions_in([record]))
        yield link.head
    if log.indexes_jobs:
        for index, found in _index_sums(log, end.seq, indexed).items():
            if found != sums[index]:
                raise DamagedLog(log.path, f"its index of {index} differs from its records")
    _verify_snapshots(log)


def _sum(rows: Iterable[tuple[object, ...]]) -> int:
    return sum(map(hash, rows))


def _index_sums(log: LogReader, seq: int, indexed: int) -> dict[str, int]:
    finished = log.scan("SELECT * FROM finished WHERE seq <= ?", seq)
    mentions = log.scan("SELECT id, numbers FROM mentions WHERE upto <= ?", indexed)
    try:
        return {
            "finished jobs": _sum(row[:5] for row in finished if unpack_job(*row[5:])),
            # Not every log has rows for refusals, and `refusal` checks one against its record.
            "keys": _sum(log.scan("SELECT * FROM keys WHERE seq <= ? AND job != ''", seq)),
            "ids": _sum(
                (name, number)
                for name, numbers in mentions
                for number in msgspec.msgpack.decode(numbers, type=list[int])
            ),
        }
    except (msgspec.DecodeError, TypeError):
        raise DamagedLog(log.path, "an index is unreadable") from None


def _verify_snapshots(log: LogReader) -> None:
    for number, seq, at_us, checksum in log.query(
        "SELECT number, seq, at_us, checksum FROM snapshots"
    ):
        version = str(checksum).partition(":")[0]
        if version.isdecimal() and int(version) != SNAPSHOT_VERSION:
            continue
        state = log.snapshot_after(number)
        if state is None or (state.seq, state.at_us) != (seq, at_us):
            raise DamagedLog(log.path, f"the snapshot after record {number} fails its checksum")


def _verify_pages(log: LogReader) -> None:
    (finding,), *_ = log.query("PRAGMA integrity_check(1)")
    if finding != "ok":
        raise DamagedLog(log.path, f"SQLite says: {finding.splitlines()[-1]}")
