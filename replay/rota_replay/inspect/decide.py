"""Makes a log's decisions again, and compares the facts with those that were recorded.

Each record's inputs go through the installed scheduler core, at the record's time.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.facts import ConfigApplied, Fact, JobReserved, LeaderElected
from rota_events.inputs import Lead
from rota_events.log.record import Record
from rota_events.policies.registry import is_at_hand
from rota_events.state import State
from rota_events.state.fold import apply
from rota_replay.transform.redact import REDACTED
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.core.handlers.leadership import DECISIONS, RELEASES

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
    recorded_version: int = DECISIONS
    """The version of the decisions of the scheduler that wrote the last record that was read."""
    unchecked: Mapping[str, int] = {}
    """How many records were passed over for each policy whose code is not loaded."""


def explain_version(version: int) -> str:
    """Return why a log of this version may decide differently today, or "" if it is today's."""
    if version == DECISIONS:
        return ""
    release = f" (Rota {RELEASES[version]})" if version in RELEASES else ""
    age = "have since been corrected" if version < DECISIONS else "are newer than this one's"
    return (
        f"This part of the log was written with version {version} of the decisions{release}, "
        f"some of which {age}. This Rota decides by version {DECISIONS}."
    )


def decide_again(records: Iterable[Record], name: str = "the log") -> Redecision:
    """Decide each record again, up to the first difference. `name` is the log's name in errors."""
    scheduler = Scheduler()
    state, done, skipped_facts, version = scheduler.state, 0, 0, DECISIONS
    unchecked: Counter[str] = Counter()
    stale = False
    for record in records:
        if not record.epoch:
            raise BadInput(
                f"{name} was imported from facts alone, so it has no inputs to decide on"
            )
        if any(isinstance(each, Lead) for each in record.inputs):
            # The recorded process began with nothing but the state, and so must this one.
            stale = True
            elected = (each for each in record.facts if isinstance(each, LeaderElected))
            version = next((each.decisions for each in elected), version)
        if policy := _missing_policy(state, record):
            for entry in record.entries():
                apply(state, *entry)
            unchecked[policy] += 1
            skipped_facts, stale = skipped_facts + len(record.facts), True
            continue
        if stale:
            scheduler, stale = Scheduler(state), False
        decision = scheduler.decide(record.inputs, record.at_us)
        if decision.facts != record.facts:
            pairs = enumerate(zip_longest(record.facts, decision.facts), decision.seq)
            for seq, (recorded, decided) in pairs:
                if not _same(record, recorded, _as_of(version, decided)):
                    difference = FactDifference(seq, record, recorded, decided)
                    return Redecision(done, seq - 1 - skipped_facts, difference, version, unchecked)
        done += 1
    return Redecision(done, state.seq - skipped_facts, None, version, unchecked)


def _missing_policy(state: State, record: Record) -> str:
    """Return a user's policy that may have had a say in the record and is not loaded, or ""."""
    name, loaded = state.config.policy, state.snapshot.policies
    for fact in record.facts:
        if type(fact) is ConfigApplied:
            name = fact.config.policy
        elif type(fact) is LeaderElected:
            loaded = fact.policies
    return name if name in loaded and not is_at_hand(name) else ""


def _as_of(version: int, fact: Fact | None) -> Fact | None:
    """Return the fact without what that version did not write, as that alone is no difference."""
    if isinstance(fact, LeaderElected):
        return replace(fact, decisions=version)
    if isinstance(fact, JobReserved) and version == 1:
        return replace(fact, start_by_us=None, delay="", cause="", detail="")
    return fact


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
            _matches(value, decided[field])
            or (field in _WRITTEN_BY_SCHEDULER and value.startswith(REDACTED))
            for field, value in recorded.items()
        )
    return bool(recorded == decided)
