"""The table of the steps that apply each type of fact, and the decorators that fill it."""

from collections.abc import Callable
from typing import Any, TypeVar

from rota_events.facts import AllocationFact, Fact, JobFact, NodeFact
from rota_events.state.cluster import State
from rota_events.state.entities import Allocation, Job, Node
from rota_events.state.lifecycles import ARRAY, JOB

Step = Callable[[State, Any], Job | None]
STEPS: dict[type[Fact], Step] = {}

_Step = TypeVar("_Step", bound=Step)
_JobStep = Callable[[State, Job, Any], None]
_NodeStep = Callable[[State, Node, Any], None]
_AllocationStep = Callable[[State, Allocation, Any], None]


def apply(state: State, seq: int, at_us: int, fact: Fact) -> Job | None:
    """Apply one fact. If it finishes a job, return that job, which has left the state."""
    snapshot = state.snapshot
    snapshot.seq = seq
    snapshot.at_us = at_us
    step = STEPS.get(type(fact))
    return None if step is None else step(state, fact)


def on(*kinds: type[Fact]) -> Callable[[_Step], _Step]:
    """Register a step that takes the state and a fact of one of these types."""

    def register(step: _Step) -> _Step:
        STEPS.update(dict.fromkeys(kinds, step))
        return step

    return register


def on_job(*kinds: type[JobFact]) -> Callable[[_JobStep], None]:
    """Register a step that changes a known job.

    The job is out of the indexes meanwhile, and has already moved as its life cycle says.
    """

    def register(change: _JobStep) -> None:
        for kind in kinds:
            STEPS[kind] = _job_step(str(kind.__struct_config__.tag), change)

    return register


def _job_step(fact_type: str, change: _JobStep) -> Step:
    moves = fact_type in JOB.targets or fact_type in ARRAY.targets

    def step(state: State, fact: JobFact) -> None:
        if job := state.jobs.get(fact.job):
            state.link_job(job, -1)
            if moves:
                job.move(fact_type, state.snapshot.at_us)
            change(state, job, fact)
            state.link_job(job, 1)

    return step


def on_node(*kinds: type[NodeFact]) -> Callable[[_NodeStep], None]:
    """Register a step that changes a known node.

    The node is out of the indexes meanwhile, and has already moved as its life cycle says.
    """

    def register(change: _NodeStep) -> None:
        @on(*kinds)
        def step(state: State, fact: NodeFact) -> None:
            if node := state.nodes.get(fact.node):
                state.link_node(node, -1)
                node.move(fact.type, state.at_us)
                change(state, node, fact)
                state.link_node(node, 1)

    return register


def on_allocation(kind: type[AllocationFact]) -> Callable[[_AllocationStep], None]:
    """Register a step that changes a known allocation.

    The allocation stays in the indexes, since most changes touch none of them.
    """

    def register(change: _AllocationStep) -> None:
        @on(kind)
        def step(state: State, fact: AllocationFact) -> None:
            if allocation := state.allocations.get(fact.allocation):
                change(state, allocation, fact)

    return register
