"""Tests whether a scenario leads to the same decisions as its stretch, in the same order.

The two are aligned as `rota log diff` aligns logs, so harmless reorderings do not count.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rota_events import facts
from rota_events.facts import Entry
from rota_replay.inspect.alignment import DescribedFact, align
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.world import World
from rota_replay.transform.extract.stretch import Stretch
from rota_replay.transform.extract.transcript import Transcript

_OF_JOBS = (facts.JobLocked, facts.JobUnlocked, facts.JobFinished)
_OF_ALLOCATIONS = (facts.AllocationMade, facts.AllocationStopping, facts.AllocationReleased)


class Fidelity(NamedTuple):
    """How far a scenario repeats its stretch: `same` of its `decisions` recur.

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
    described = _describe_decisions(played, names.__getitem__, {})
    again = [each for each in described if each.entry.at_us >= began_us]
    earlier = {each.id: (each.job, each.node) for each in stretch.state().allocations.values()}
    recorded = list(_describe_decisions(stretch.entries(), transcript.jobs.name, earlier))
    alignment = align(recorded, again)
    # The simulation may go on deciding in the stretch's last instant.
    mismatches = [each for each in alignment.mismatches if each.place < len(recorded)]
    if not mismatches:
        return Fidelity(len(recorded), alignment.same)
    place = mismatches[0].place
    first = recorded[place]
    simulated = _next_after(recorded[:place], again)
    if simulated == first.text:
        simulated = "the same, but in another order"
    return Fidelity(len(recorded), alignment.same, first.entry.seq, first.text, simulated)


def _next_after(matched: list[DescribedFact], simulated: list[DescribedFact]) -> str:
    """Return the first simulated decision that is not one of the matched ones."""
    left = Counter(each.text for each in matched)
    for each in simulated:
        if not left[each.text]:
            return each.text
        left[each.text] -= 1
    return "nothing more"


def _describe_decisions(
    entries: Iterable[Entry], name: Callable[[str], str], made: dict[str, tuple[str, str]]
) -> Iterator[DescribedFact]:
    """Yield each lock, placement, stop and end with a description.

    Jobs are described by name, since a simulation numbers them afresh.
    """
    for entry in entries:
        fact = entry.fact
        why = getattr(fact, "outcome", "") or getattr(fact, "reason", "")
        if isinstance(fact, facts.AllocationMade):
            made[fact.allocation] = fact.job, fact.node
        if isinstance(fact, _OF_JOBS):
            subject = about = name(fact.job)
        elif isinstance(fact, _OF_ALLOCATIONS) and fact.allocation in made:
            job, node = made[fact.allocation]
            subject, about = f"{name(job)} on {node}", name(job)
        elif isinstance(fact, facts.NodeRemoved):
            subject = about = fact.node
        else:
            continue
        yield DescribedFact(entry, f"{fact.type} {subject}" + (why and f" ({why})"), about)
