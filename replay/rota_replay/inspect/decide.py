"""Deciding again: the recorded inputs, at their recorded times, through today's scheduler."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from rota_events.errors import BadInput
from rota_events.facts import Fact
from rota_events.inputs import Lead
from rota_events.log.record import Record
from rota_replay.transform.redact import REDACTED
from rota_services.scheduler.core import Scheduler

_WORDED = ("reason", "detail", "class")


class Difference(NamedTuple):
    """A side is None where it has no more facts in this record."""

    seq: int
    record: Record
    recorded: Fact | None
    decided: Fact | None


class Decided(NamedTuple):
    """`records` and `facts` count those that were the same."""

    records: int
    facts: int
    difference: Difference | None = None


def decide_again(records: Iterable[Record], name: str = "the log") -> Decided:
    scheduler = Scheduler()
    done = 0
    for record in records:
        if not record.epoch:
            raise BadInput(
                f"{name} was imported from facts alone, so it has no inputs to decide on"
            )
        if any(isinstance(each, Lead) for each in record.inputs):
            # The recorded process began with nothing but the state, and so must this one.
            scheduler = Scheduler(scheduler.state)
        decision = scheduler.decide(record.inputs, record.at_us)
        if decision.facts != record.facts:
            pairs = enumerate(zip_longest(record.facts, decision.facts), decision.seq)
            for seq, (recorded, decided) in pairs:
                if not _same(record, recorded, decided):
                    return Decided(done, seq - 1, Difference(seq, record, recorded, decided))
        done += 1
    return Decided(done, scheduler.state.seq)


def _same(record: Record, recorded: Fact | None, decided: Fact | None) -> bool:
    if record.cluster.startswith(REDACTED):
        return _matches(msgspec.to_builtins(recorded), msgspec.to_builtins(decided))
    return recorded == decided


def _matches(recorded: Any, decided: Any) -> bool:
    """What the scheduler wrote itself, such as a reason, cannot be held against its alias."""
    if isinstance(recorded, dict) and isinstance(decided, dict):
        return recorded.keys() == decided.keys() and all(
            value == decided[field] or (field in _WORDED and value.startswith(REDACTED))
            for field, value in recorded.items()
        )
    return bool(recorded == decided)
