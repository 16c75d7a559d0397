"""The life cycles of jobs, allocations and nodes, as tables of the facts that change their state.

Each life cycle has two literal tables. `moves` says which state a fact leads to from each state.
`stays` lists the other facts that may come in a state, which change some detail and leave the
state as it is. The scheduler never writes any other pair of a state and a fact.

The tables have three readers. The fold moves things as they say. `rota explore` and the core's
tests fail on any transition that they lack. The manual's diagrams are drawn from them.

The fold must also read logs that are damaged, or that other programs wrote. So where a table has
no entry, it takes the fact at its word, and moves the thing to where that fact usually leads.
"""

from collections.abc import Collection, Mapping

ABSENT = "absent"
"""The state of a thing that the log has not introduced, or of a node that has gone."""


class LifeCycle:
    """The states of one kind of thing, and the types of fact that lead between them.

    `targets` is the fold's form of the tables. For each fact that can move a thing, it maps every
    state in which the fact does so to the state that is entered. It includes the pairs that the
    tables lack, except for the facts that are `never_forced`.
    """

    def __init__(
        self,
        name: str,
        moves: Mapping[str, Mapping[str, str]],
        stays: Mapping[str, Collection[str]],
        never_forced: Collection[str] = (),
    ) -> None:
        self.name, self.moves, self.stays = name, moves, stays
        usual = {fact: target for row in moves.values() for fact, target in row.items()}
        self.facts = set(usual).union(*stays.values())
        self.targets = {
            fact: {
                state: row.get(fact, target)
                for state, row in moves.items()
                if fact in row or not (fact in stays.get(state, ()) or fact in never_forced)
            }
            for fact, target in usual.items()
        }

    def after(self, state: str, fact: str) -> str | None:
        """Return the state that follows a type of fact, or None if it may not come in `state`."""
        return state if fact in self.stays.get(state, ()) else self.moves[state].get(fact)


_JOB_CONTROL = ("job.held", "job.resumed", "job.cancelling")
_WAITING = ("job.deferred", "job.ready", "job.reserved", "job.unreserved")
_AHEAD = ("job.sent", "job.recalled")
_ARRAY_CHANGES = ("array.reprioritized", "job.updated", "array.trimmed")

JOB = LifeCycle(
    "job",
    moves={
        ABSENT: {"job.submitted": "queued"},
        "queued": {"job.locked": "locked", "job.finished": "finished"},
        "locked": {
            "allocation.started": "running",
            "job.unlocked": "queued",
            "job.finished": "finished",
        },
        "running": {"job.unlocked": "queued", "job.finished": "finished"},
        "finished": {},
    },
    stays={
        "queued": (*_JOB_CONTROL, "job.reprioritized", "job.updated", *_WAITING),
        "locked": (*_JOB_CONTROL, "job.reprioritized", "job.reserved", *_AHEAD, "allocation.made"),
        "running": (*_JOB_CONTROL, "job.reprioritized", "allocation.started"),
    },
)
"""A job, a gang, or one task of an array."""

ARRAY = LifeCycle(
    "array",
    moves={
        ABSENT: {"array.submitted": "queued"},
        "queued": {"allocation.started": "running", "array.finished": "finished"},
        "running": {"array.finished": "finished"},
        "finished": {},
    },
    stays={
        "queued": (*_JOB_CONTROL, *_ARRAY_CHANGES, *_WAITING),
        "running": (*_JOB_CONTROL, *_ARRAY_CHANGES, *_WAITING, "allocation.started"),
    },
)
"""An array as a whole. It is never locked, and it runs from the first start of any task."""

_ENDINGS = {
    "allocation.stopping": "stopping",
    "node.leaving": "stopping",
    "allocation.released": "released",
}

ALLOCATION = LifeCycle(
    "allocation",
    moves={
        ABSENT: {"allocation.made": "made"},
        "made": {
            "allocation.prepared": "prepared",
            "allocation.dispatched": "dispatched",
            "allocation.started": "running",
            **_ENDINGS,
        },
        "prepared": _ENDINGS,
        "dispatched": {"allocation.started": "running", **_ENDINGS},
        "running": _ENDINGS,
        "stopping": {"allocation.released": "released"},
        "released": {},
    },
    stays={
        "made": ("allocation.waiting", "allocation.signalled"),
        "prepared": ("allocation.signalled",),
        "dispatched": ("allocation.waiting", "allocation.signalled"),
        "running": ("allocation.warned", "allocation.signalled"),
        # A node's report may cross the order to stop.
        "stopping": (
            "allocation.dispatched",
            "allocation.waiting",
            "allocation.started",
            "allocation.warned",
            "allocation.signalled",
            "node.leaving",
        ),
    },
)
"""An allocation or a placeholder."""

_NODE_NEWS = ("node.resized", "node.restarted", "node.observed", "node.lost", "node.returned")

NODE = LifeCycle(
    "node",
    moves={
        ABSENT: {"node.requested": "requested", "node.joined": "up"},
        "requested": {"node.created": "booting", "node.joined": "up", "node.abandoned": ABSENT},
        "booting": {"node.joined": "up", "node.abandoned": ABSENT},
        "up": {"node.held": "held", "node.draining": "draining", "node.leaving": "leaving"},
        "held": {"node.resumed": "up", "node.draining": "draining", "node.leaving": "leaving"},
        "draining": {"node.resumed": "up", "node.held": "held", "node.leaving": "leaving"},
        "leaving": {"node.removed": ABSENT},
    },
    stays={
        ABSENT: ("node.destroyed",),
        "up": _NODE_NEWS,
        "held": _NODE_NEWS,
        "draining": (*_NODE_NEWS, "node.draining"),
        "leaving": (*_NODE_NEWS, "node.destroyed"),
    },
    # A provider's late answer must not take a node that has joined back to booting.
    never_forced=("node.created",),
)
"""A node's mode."""

CONTACT = LifeCycle(
    "contact",
    moves={
        "in touch": {"node.lost": "lost"},
        "lost": {"node.returned": "in touch", "node.lost": "lost"},
    },
    stays={},
)
"""Whether a node is lost. That is apart from its mode, so that a hold outlasts a silence."""

LIFE_CYCLES = (JOB, ARRAY, ALLOCATION, NODE, CONTACT)
