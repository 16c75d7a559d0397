"""Makes a log's decisions again, and compares the facts with those that were recorded.

Each record's inputs go through the installed scheduler core, at the record's time.
"""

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

_WRITTEN_BY_SCHEDULER = ("reason", "detail", "class")


class FactDifference(NamedTuple):
    """The first fact that came out differently.

    A side is None if it has no more facts in this record.
    """

    seq: int
    record: Record
    recorded: Fact | None
    decided: Fact | None


class Redecision(NamedTuple):
    """The result of deciding a log again. `records` and `facts` count those that were the same."""

    records: int
    facts: int
    difference: FactDifference | None = None


def decide_again(records: Iterable[Record], name: str = "the log") -> Redecision:
    """Decide each record again, up to the first difference. `name` is the log's name in errors."""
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
                    return Redecision(done, seq - 1, FactDifference(seq, record, recorded, decided))
        done += 1
    return Redecision(done, scheduler.state.seq)


def _same(record: Record, recorded: Fact | None, decided: Fact | None) -> bool:
    if record.cluster.startswith(REDACTED):
        return _matches(msgspec.to_builtins(recorded), msgspec.to_builtins(decided))
    return recorded == decided


def _matches(recorded: Any, decided: Any) -> bool:
    """Return whether two facts of a redacted log are equal, apart from the scheduler's texts.

    Such a text, a reason for example, has an alias in the log and is written afresh by the
    decision.
    """
    if isinstance(recorded, dict) and isinstance(decided, dict):
        return recorded.keys() == decided.keys() and all(
            value == decided[field]
            or (field in _WRITTEN_BY_SCHEDULER and value.startswith(REDACTED))
            for field, value in recorded.items()
        )
    return bool(recorded == decided)
