"""Says who may take the leader lease, and when.

A lease runs from before the request that confirmed it. A successor waits for longer than a lease,
counted from when it first saw that confirmation, so the two never overlap while clocks tick at
about the same rate. Only a process that has the lock on the very same file need not wait.
"""

from rota_events.model.spec import Value
from rota_events.times import SECOND

RENEW_US = SECOND * 4 // 10
LEASE_US = 2 * SECOND
TAKEOVER_US = LEASE_US + SECOND // 4
FOUNDING_US = SECOND


class LeaderLease(Value, frozen=True, kw_only=True):
    """Names the leader's log. It is the one message of the lease stream.

    `file` identifies the log for as long as its machine stays up, and `place` and `inode` for
    longer. `number` is the last record that a `replicated` holder had. `cluster` is empty while the
    log is.
    """

    file: str
    place: str
    inode: int
    cluster: str = ""
    replicated: bool = False
    number: int = 0


def objection(mine: LeaderLease, held: LeaderLease | None) -> str:
    """Return why this scheduler may not take the lease even from a silent holder, or ""."""
    if held is None:
        return ""
    if held.replicated and not mine.replicated:
        return f"the schedulers on this NATS use --replicas (the last to lead was {held.place})"
    if not held.replicated and not _same_log(mine, held):
        return f"this NATS belongs to the scheduler of {held.place}, which has no --replicas"
    if held.cluster not in ("", mine.cluster) and (mine.cluster or not held.replicated):
        ours = f"cluster {mine.cluster}'s" if mine.cluster else "empty"
        return f"this NATS belongs to cluster {held.cluster}, and the log {mine.place} is {ours}"
    if mine.number < held.number:
        return (
            f"{held.place} had record {held.number}, "
            f"and this scheduler has found only {mine.number}"
        )
    return ""


def _same_log(mine: LeaderLease, held: LeaderLease) -> bool:
    """Return whether both name one log.

    A moved folder or a new container keeps the inode, and a copy does not.
    """
    moved = bool(mine.cluster) and (mine.cluster, mine.inode) == (held.cluster, held.inode)
    return moved or mine.place == held.place or mine.file == held.file


def required_silence_us(mine: LeaderLease, held: LeaderLease | None, brings_history: bool) -> int:
    """Return how long a standby must see the lease unchanged before it may take it.

    On a new NATS, a scheduler that brings records which the stream lacks goes first.
    """
    if held is None and brings_history:
        return 0
    if held is None:
        return TAKEOVER_US if mine.number else FOUNDING_US
    return TAKEOVER_US if held.replicated and held.file != mine.file else 0


def wait_after_taking_us(mine: LeaderLease, held: LeaderLease | None) -> int:
    """Return how long to wait, after taking the lease, for the earlier holder's to run out.

    A scheduler without replicas keeps its lease by reading it, so its silence cannot be seen
    beforehand.
    """
    if held is None or held.file == mine.file or (held.replicated and mine.replicated):
        return 0
    return TAKEOVER_US


class UnchangedTimer:
    """Measures for how long a value that is polled has stayed the same."""

    def __init__(self) -> None:
        self._seen: tuple[object, int] | None = None

    def reset(self) -> None:
        self._seen = None

    def unchanged_for_us(self, value: object, now_us: int) -> int:
        if self._seen is None or self._seen[0] != value:
            self._seen = (value, now_us)
        return now_us - self._seen[1]
