"""Tests whether a scenario leads to the same decisions as its stretch, in the same order.

Only exits that come in the same instant may differ in order. Nodes report those in no fixed order,
and the scheduler takes all of them in before it places anything.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from rota_events import facts
from rota_events.facts import Entry
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.world import World
from rota_replay.transform.extract.stretch import Stretch
from rota_replay.transform.extract.transcript import Transcript

_OF_JOBS = (facts.JobLocked, facts.JobUnlocked, facts.JobFinished)
_OF_ALLOCATIONS = (facts.AllocationMade, facts.AllocationStopping, facts.AllocationReleased)


class Fidelity(NamedTuple):
    """How far a scenario repeats its stretch: the first `same` of its `decisions` recur.

    The other fields describe the first decision that differs, if there is one.
    """

    decisions: int
    same: int
    seq: int | None = None
    recorded: str = ""
    simulated: str = ""


def fidelity_of(stretch: Stretch, transcript: Transcript, scenario: Scenario) -> Fidelity:
    """Simulate the scenario, and compare its decisions with the stretch's."""
    world = World(scenario)
    world.run(until_us=transcript.ended_us - transcript.origin_us)
    played = [entry for record in world.store.records for entry in record.entries()]
    names = {f.job: f.name for _, _, f in played if isinstance(f, facts.Submitted)}
    began_us = transcript.began_us - transcript.origin_us
    again = (
        described
        for entry, described in _decisions(played, names.__getitem__, {})
        if entry.at_us >= began_us
    )
    earlier = {each.id: (each.job, each.node) for each in stretch.state().allocations.values()}
    recorded = list(_decisions(stretch.entries(), transcript.jobs.name, earlier))
    for same, (entry, described) in enumerate(recorded):
        if (simulated := next(again, "nothing more")) != described:
            return Fidelity(len(recorded), same, entry.seq, described, simulated)
    return Fidelity(len(recorded), len(recorded))


def _decisions(
    entries: Iterable[Entry], name: Callable[[str], str], made: dict[str, tuple[str, str]]
) -> Iterator[tuple[Entry, str]]:
    for (_, exits), run in groupby(_describe_decisions(entries, name, made), key=_instant_of_exits):
        yield from sorted(run, key=lambda each: each[1] if exits else "")


def _instant_of_exits(decision: tuple[Entry, str]) -> tuple[int, bool]:
    _, at_us, fact = decision[0]
    return at_us, isinstance(fact, facts.JobFinished) or getattr(fact, "reason", "") == "exited"


def _describe_decisions(
    entries: Iterable[Entry], name: Callable[[str], str], made: dict[str, tuple[str, str]]
) -> Iterator[tuple[Entry, str]]:
    """Yield each lock, placement, stop and end with a description.

    Jobs are described by name, since a simulation numbers them afresh.
    """
    for entry in entries:
        fact = entry.fact
        why = getattr(fact, "outcome", "") or getattr(fact, "reason", "")
        if isinstance(fact, facts.AllocationMade):
            made[fact.allocation] = fact.job, fact.node
        if isinstance(fact, _OF_JOBS):
            subject = name(fact.job)
        elif isinstance(fact, _OF_ALLOCATIONS) and fact.allocation in made:
            job, node = made[fact.allocation]
            subject = f"{name(job)} on {node}"
        elif isinstance(fact, facts.NodeRemoved):
            subject = fact.node
        else:
            continue
        yield entry, f"{fact.type} {subject}" + (why and f" ({why})")
