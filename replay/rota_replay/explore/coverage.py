"""Lists the facts, reasons and faults that runs can reach, so that a report can say which
did not.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import get_args

from msgspec import Struct

from rota_events.facts import FACT_TYPES, Fact
from rota_events.log.record import Record
from rota_events.vocabulary import KNOWN_VALUES
from rota_replay.scenario import model
from rota_replay.simulator.network import FATES
from rota_replay.simulator.world import World

_FIELDS = {
    kind: [field for each, field in KNOWN_VALUES if each == kind] for kind, _ in KNOWN_VALUES
}
_IMMEDIATE_FAULTS = (
    *("node.lose", "node.restart", "node.reboot", "node.pause", "node.drift", "node.poll"),
    *("job.exit", "job.vanish", "bus.outage", "clock.jump", "provider.reclaim", "slurm.falter"),
    *("node.clone", "log.rewind"),
    *("kubernetes.falter", "kubernetes.occupy", "kubernetes.evict", "kubernetes.cordon"),
)
_OF_A_WORKER = ("worker.crash", "worker.pause")

FACTS = [name for name in FACT_TYPES if name != "policy.failed"]  # That one ends a simulation.
REASONS = [f"{kind} {value}" for (kind, _), values in KNOWN_VALUES.items() for value in values]
FAULTS = [
    *map(" ".join, product(get_args(model.Message), FATES)),
    *(f"provider {error}" for error in get_args(model.ProviderError)),
    *("append delayed", "append beaten", "append unknown, stored", "append unknown, not stored"),
    *_IMMEDIATE_FAULTS,
    *map(" ".join, product(_OF_A_WORKER, get_args(model.Worker))),
]


class Unreached(Struct, frozen=True):
    """The types of fact, the reasons and the faults that no run reached."""

    facts: list[str]
    reasons: list[str]
    faults: list[str]


def unreached(reached: set[str], faults: list[str] = FAULTS) -> Unreached:
    kinds = (FACTS, REASONS, faults)
    return Unreached(*([each for each in kind if each not in reached] for kind in kinds))


def reached_by(world: World) -> set[str]:
    """Return the facts, reasons and faults of one run. A fault counts only if it had an effect."""
    struck = (f"{each.type} {getattr(each, 'worker', '')}".strip() for each in world.applied_events)
    hit = {*struck, *world.network.faults_hit, *world.fleet.provider.faults_hit}
    return reached_in(world.store.records) | hit


def reached_in(records: Iterable[Record]) -> set[str]:
    """Return the facts and reasons of a log."""
    return set(_named(fact for record in records for fact in record.facts))


def _named(facts: Iterable[Fact]) -> Iterator[str]:
    for fact in facts:
        kind = fact.type
        yield kind
        for field in _FIELDS.get(kind, ()):
            yield f"{kind} {getattr(fact, field)}"
