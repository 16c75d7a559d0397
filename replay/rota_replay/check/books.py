"""The books, which are the checker's own account of the cluster.

Each live thing has an account, which remembers the `seq` of every fact that a violation may cite,
or 0 if there is no such fact. Of a finished job or a released allocation, only the id and one `seq`
remain. Accounts never refer to each other in a cycle, so the garbage collector need not track them.
"""

from collections.abc import Hashable, Iterable
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from rota_events.clock_steps import SteadyTimes
from rota_events.model.config import QueueConfig, lineage
from rota_events.model.resources import Resources
from rota_events.model.spec import IndexRange, JobSpec
from rota_events.vocabulary import KNOWN_VALUES

MOST_CITED = 8
MOST_UNKNOWN_WORDS = 100


class Violation(Struct, frozen=True):
    """The fact at `seq` breaks `rule`. `related` are the other facts that make it so."""

    rule: str
    seq: int
    message: str
    related: list[int]


class QueueAccount(Struct, gc=False):
    """A queue's limits and usage, which includes that of the queues below it.

    `stopping` is the part of `used` that has been told to stop.
    """

    name: str
    used: Resources = {}
    stopping: Resources = {}
    max: Resources = {}
    guaranteed: Resources = {}
    settings: QueueConfig | None = None
    configured_seq: int = 0

    def staying(self, resource: str) -> int:
        """Return how much of the resource is used by allocations that are not stopping."""
        return self.used.get(resource, 0) - self.stopping.get(resource, 0)


class SentAccount(Struct, gc=False):
    """A task that has been sent ahead. `cause` is the first thing that called for its recall."""

    seq: int
    node: str
    allocation: str
    recalled: bool = False
    cause: str = ""
    cause_seq: int = 0
    cause_us: int = 0


class NodeAccount(Struct, gc=False):
    """A node's capacity and usage.

    `closed` says why it takes no work. Being lost is kept apart, so that a hold outlasts a silence.
    """

    name: str
    capacity: Resources
    capacity_seq: int
    test: bool = False
    closed: str = ""
    closed_seq: int = 0
    lost_seq: int = 0
    drain_deadline_us: int | None = None
    used: Resources = {}
    allocations: dict[str, int] = {}
    capacity_unknown: bool = False
    sent: dict[str, SentAccount] = {}


class Kind(NamedTuple):
    """What defines a job class. Jobs of one class must be locked in first-seen order."""

    queue: str
    priority: int
    resources: frozenset[tuple[str, int]]
    members: int
    class_: Hashable
    test: bool


class JobAccount(Struct, gc=False):
    """A job, or an array with `pending` tasks that the log has not introduced yet.

    `token` is that of the current lock. After an unlock with a wrong token, it is unknown whether
    the lock stands, and `lock_in_doubt` then lets either reading pass.
    """

    id: str
    submitted_seq: int
    seen: int
    kind: Kind
    queues: list[QueueAccount]
    spec: JobSpec | None
    pending: int | None = None
    priority_seq: int = 0
    held: bool = False
    deferred: bool = False
    cancelling: bool = False
    waits_as: Kind | None = None
    token: int | None = None
    highest_token: int | None = None
    locked_seq: int = 0
    lock_in_doubt: bool = False
    unlocked_seq: int = 0
    displaced_seq: int = 0
    allocations: dict[str, int] = {}
    members_made: int = 0
    preempted_seq: int = 0
    ended_by_itself: bool = False
    terminal_seq: int = 0
    promised_us: int | None = None
    promised_seq: int = 0
    idle_unlocks: list[int] | None = None
    awaits_boot: bool = False
    unmet: list[set[str]] | None = None
    deferred_seq: int = 0
    user: str = ""
    array: str = ""
    updated_seq: int = 0
    index: int = 0
    follows: list[str] | None = None
    begin_us: int | None = None
    locked_tasks: dict[str, int] | None = None
    requeues: int = 0
    requeue_seq: int = 0
    held_seq: int = 0
    sent: SentAccount | None = None


class AllocationAccount(Struct, gc=False):
    """An allocation that has not been released.

    `known_seq` is its dispatch or its start, whichever came first. `job` or `node` is None if the
    fact that made it named one that is not in the books.
    """

    id: str
    made_seq: int
    job: JobAccount | None
    node: NodeAccount | None
    resources: Resources
    gpus: list[str]
    known_seq: int = 0
    stopping: str = ""
    stopping_seq: int = 0
    on_its_way_out: bool = False
    look_seq: int = 0
    absent_as_of: int | None = None
    dispatched: bool = False
    stopping_us: int = 0
    term_seq: int = 0
    term_us: int = 0
    warned_seq: int = 0
    adopted: bool = False


class PlaceholderAccount(Struct, gc=False):
    """A placeholder, released or not. `ending` is what ended it, if not its replacement."""

    made_seq: int
    ending: str = ""
    ending_seq: int = 0
    replaced_seq: int = 0


class UnclaimedPreemption(Struct, gc=False):
    """A preemption whose preemptor has not yet claimed the room."""

    preemptor: JobAccount
    stopping_seq: int
    released_seq: int = 0
    released_us: int = 0


class Books:
    """The accounts of all live things, and the violations found so far.

    `seq` and `at_us` are those of the fact that is being checked. Times are as they would have
    been if the clock had never been set, so their differences are elapsed time. `changed_seq` is
    the last fact that could give the scheduler cause to decide differently. `decisions` is the
    version of the leader's decisions.
    """

    def __init__(self) -> None:
        self.seq = 0
        self.at_us = 0
        self.changed_seq = 0
        self.rewound_seq = 0
        self.decisions = 1
        self.nodes: dict[str, NodeAccount] = {}
        self.queues: dict[str, QueueAccount] = {}
        self.jobs: dict[str, JobAccount] = {}
        self.allocations: dict[str, AllocationAccount] = {}
        self.finished: dict[str, int] = {}
        self.released: dict[str, int] = {}
        self.vacated: AllocationAccount | None = None
        """The last allocation to be released, if it exited and nothing has taken over its room."""
        self.groups: dict[str, set[str]] = {}
        self.awaited: dict[str, list[set[str]]] = {}
        """For each job, the sets of unmet dependencies that it is in."""
        self.unsuccessful: set[str] = set()
        """The tasks that have failed or been cancelled."""
        self.indexes: dict[str, list[IndexRange]] = {}
        """The tasks of each array, finished or not."""
        self.notices_due: dict[str, int] = {}
        self.steady = SteadyTimes()
        self.sent_term: set[str] = set()
        self.waiting: dict[Kind, list[tuple[int, str, JobAccount]]] = {}
        self.retries: dict[tuple[str, str], int] = {}
        self.claimants: dict[str, JobAccount] = {}
        self.unclaimed_preemptions: dict[str, UnclaimedPreemption] = {}
        self.placeholders: dict[str, PlaceholderAccount] = {}
        self.stepped_seq = 0
        self.written_by_rota = False
        self.last_preemption_seq = 0
        self.partial = False
        self.met: set[str] = set()
        """The phrases in `NEEDS` that the log has met."""
        self.unknown_words: dict[tuple[str, str, str], int] = {}
        """For a type of fact, a field and a word, the first fact that had it."""
        self.found: list[Violation] = []
        self._paths: dict[str, list[QueueAccount]] = {}

    def path(self, queue: str) -> list[QueueAccount]:
        """Return the queue's ancestors and the queue itself, from the top.

        A queue needs no fact to introduce it.
        """
        path = self._paths.get(queue)
        if path is None:
            path = [self.queues.setdefault(name, QueueAccount(name)) for name in lineage(queue)]
            self._paths[queue] = path
        return path

    def report(self, rule: str, message: str, *related: int, seq: int = 0) -> None:
        """Record that the fact being checked, or else the one at `seq`, breaks a rule."""
        seq = seq or self.seq
        self.found.append(Violation(rule, seq, message, sorted(set(related) - {0, seq})))

    def note_unknown_word(self, type_: str, field: str, word: str) -> None:
        """Record a word on which some rule may depend, and which the checker does not know."""
        if len(self.unknown_words) < MOST_UNKNOWN_WORDS:
            self.unknown_words.setdefault((type_, field, word), self.seq)

    def check_word(self, type_: str, field: str, word: str) -> None:
        """Record the word unless Rota itself writes it in this field."""
        if word not in KNOWN_VALUES[type_, field]:
            self.note_unknown_word(type_, field, word)

    def report_unknown(self, *things: str) -> None:
        """Record that the fact being checked names things that the log has not introduced."""
        self.report("known-references", f"The log has not introduced {' or '.join(things)}.")

    # These released names stay, for users' rules.
    lines = property(attrgetter("waiting"))
    kept_for = property(attrgetter("claimants"))
    debts = property(attrgetter("unclaimed_preemptions"))


# These released names stay, for users' rules.
Queue, Node, Job, Allocation = QueueAccount, NodeAccount, JobAccount, AllocationAccount
Debt = UnclaimedPreemption


def first_few(seqs: Iterable[int]) -> list[int]:
    """Return as many of the facts as a violation may cite."""
    return list(islice(seqs, MOST_CITED))


def name_allocations(allocations: dict[str, int]) -> str:
    """Return a phrase that names the first allocation, and counts the others."""
    first, others = next(iter(allocations)), len(allocations) - 1
    return f"allocation {first} and {others} more" if others else f"allocation {first}"
