"""Judges that every job, allocation and node changes state only as its life cycle allows."""

from collections.abc import Iterator

from rota_events import facts
from rota_events.facts import Entry
from rota_events.state import State
from rota_events.state.fold import apply
from rota_events.state.lifecycles import ABSENT, ALLOCATION, ARRAY, CONTACT, JOB, NODE, LifeCycle
from rota_replay.explore.judges.names import Rejected


class TransitionJudge:
    """Folds a log from its first fact, and compares each change of state with the tables."""

    def __init__(self) -> None:
        self._state = State()

    def feed(self, entry: Entry) -> None:
        """Fold one fact. Raise Rejected if a table lacks it, or if the fold ends up elsewhere."""
        seq, _, fact = entry
        before = [
            (life_cycle, name, self._state_of(life_cycle, name))
            for life_cycle, name in self._subjects(fact)
        ]
        apply(self._state, *entry)
        for life_cycle, name, was in before:
            expected, now = life_cycle.after(was, fact.type), self._state_of(life_cycle, name)
            if expected is None:
                fault = f"the {life_cycle.name} life cycle does not allow that"
            elif now != (expected if life_cycle.moves[expected] else ABSENT):  # The ended leave.
                fault = f"that leaves it {now}, where its life cycle says {expected}"
            else:
                continue
            message = f"seq {seq}: {fact.type} comes while {name} is {was}, and {fault}"
            raise Rejected("unknown-transition", message)

    def _subjects(self, fact: facts.Fact) -> Iterator[tuple[LifeCycle, str]]:
        """Yield each thing that the fact is about, as its life cycle and its id."""
        state, kind = self._state, fact.type
        if isinstance(fact, facts.JobFact):
            job = state.jobs.get(fact.job)
            is_array = job.tasks is not None if job else isinstance(fact, facts.ArraySubmitted)
            yield ARRAY if is_array else JOB, fact.job
        elif isinstance(fact, facts.NodeFact):
            yield NODE, fact.node
            if kind in CONTACT.facts:
                yield CONTACT, fact.node
            if kind in ALLOCATION.facts:
                yield from ((ALLOCATION, each.id) for each in state.allocations_on(fact.node))
        elif isinstance(fact, facts.AllocationFact):
            yield ALLOCATION, fact.allocation
            owner = getattr(state.allocations.get(fact.allocation, fact), "job", "")
            if kind in JOB.facts:
                yield JOB, owner
            if kind in ARRAY.facts and (task := state.jobs.get(owner)) and task.array:
                yield ARRAY, task.array

    def _state_of(self, life_cycle: LifeCycle, name: str) -> str:
        state = self._state
        if life_cycle in (JOB, ARRAY):
            return state.jobs[name].state if name in state.jobs else ABSENT
        if life_cycle is ALLOCATION:
            return state.allocations[name].state if name in state.allocations else ABSENT
        node = state.nodes.get(name)
        if life_cycle is NODE:
            return node.mode if node else ABSENT
        return node.contact if node else "in touch"
