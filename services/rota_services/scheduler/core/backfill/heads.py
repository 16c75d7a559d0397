"""Keeps the heads that one placement pass has met.

A *head* is the first blocked job of its line among those that want the same nodes, or wait for the
same limit. No job behind a head in its queue may delay it.
"""

from collections.abc import Collection, Container, Iterator

from rota_events.state import State
from rota_events.state.cluster import Usage
from rota_events.state.entities import Job
from rota_events.state.waiting import QueueKey
from rota_services.scheduler.core.backfill.precedence import Precedence
from rota_services.scheduler.core.backfill.windows import BackfillWindow
from rota_services.scheduler.core.capacity.limits import Limit
from rota_services.scheduler.core.capacity.lines import LineKey, line_of
from rota_services.scheduler.core.capacity.node_types import NodeSet

Want = tuple[NodeSet, Usage | None]
"""The nodes that could hold a job, and the first limit that blocks it."""


class BlockedJob:
    """A job that others must not delay. Its `window` is worked out when first needed."""

    __slots__ = ("blocking", "job", "limits", "line", "reach", "want", "window")

    def __init__(self, job: Job, line: LineKey, reach: NodeSet, limits: list[Limit]) -> None:
        self.job = job
        self.line = line
        self.reach = reach
        self.limits = limits
        self.blocking = [limit for limit in limits if limit.blocks(job)] if limits else limits
        self.want: Want = reach, self.blocking[0].usage if self.blocking else None
        self.window: BackfillWindow | None = None


class Heads:
    """The heads so far, in the order in which the pass met them."""

    def __init__(self, state: State, precedence: Precedence) -> None:
        self._state = state
        self._precedence = precedence
        self.by_queue: dict[QueueKey, list[BlockedJob]] = {}
        self._by_line: dict[LineKey, dict[Want, BlockedJob]] = {}
        self.first: dict[Want, BlockedJob] = {}
        """The first head of any line to want each thing."""
        self.needless: set[tuple[LineKey, Want]] = set()
        """Where the first job to want something waits only for a job ahead of it."""

    def __iter__(self) -> Iterator[BlockedJob]:
        return (head for heads in self.by_queue.values() for head in heads)

    def add(self, head: BlockedJob) -> None:
        self._by_line.setdefault(head.line, {})[head.want] = head
        self.by_queue.setdefault(head.line[0], []).append(head)
        self.first.setdefault(head.want, head)

    def has(self, line: LineKey, want: Want) -> bool:
        """Return whether the line has a head that wants this, or has been found to need none."""
        return want in self._by_line.get(line, ()) or (line, want) in self.needless

    def cover(self, reaches: Collection[NodeSet]) -> bool:
        """Return whether some head waits for room on each of these sets of nodes."""
        return all((reach, None) in self.first for reach in reaches)

    def include(self, job: Job) -> bool:
        return any(head.job is job for head in self.by_queue.get(QueueKey(job.queue, job.test), ()))

    def include_others_than(self, job: Job) -> bool:
        heads = next(iter(self.by_queue.values()), [])
        return len(self.by_queue) > 1 or len(heads) > (bool(heads) and heads[0].job is job)

    def ahead_of(self, job: Job, *, but: Container[str] = ()) -> list[BlockedJob]:
        """Return the heads of higher priority in the job's queue, and the others of its line."""
        if not self.by_queue:
            return []
        queue_key, _ = line = line_of(self._state, job)
        ahead = []
        for head in self.by_queue.get(queue_key, ()):
            if head.job.priority <= job.priority:
                break
            if head.job.id not in but:
                ahead.append(head)
        for head in self._by_line.get(line, {}).values():
            equal = head.job.id not in but and head.job.priority == job.priority
            if equal and self._precedence.is_ahead(head.job, job):
                ahead.append(head)
        return ahead
