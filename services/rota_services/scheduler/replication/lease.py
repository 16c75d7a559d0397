"""The rules of the seat: who may take it, and when.

A lease runs from before the request that confirmed it. A successor waits for longer than a lease,
counted from when it first saw that confirmation, so the two never overlap while clocks tick at
about the same rate. Only a process that holds the lock on the very same file need not wait.
"""

from rota_events.model.spec import Value
from rota_events.times import SECOND

RENEW_US = SECOND * 4 // 10
LEASE_US = 2 * SECOND
TAKEOVER_US = LEASE_US + SECOND // 4
FOUNDING_US = SECOND


class Seat(Value, frozen=True, kw_only=True):
    """`file` names a log for as long as its machine stays up; `place` and `inode`, for longer.

    `number` is the last record that a `replicated` holder had. `cluster` is empty with the log.
    """

    file: str
    place: str
    inode: int
    cluster: str = ""
    replicated: bool = False
    number: int = 0


def objection(mine: Seat, held: Seat | None) -> str:
    """Why a scheduler may not take this seat, even from a holder that is silent."""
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


def _same_log(mine: Seat, held: Seat) -> bool:
    """A moved folder, or a container made anew, keeps its inode. A copy does not."""
    moved = bool(mine.cluster) and (mine.cluster, mine.inode) == (held.cluster, held.inode)
    return moved or mine.place == held.place or mine.file == held.file


def silence_before_us(mine: Seat, held: Seat | None, brings_history: bool) -> int:
    """How long a standby must see the seat unchanged. At a new NATS, history goes first."""
    if held is None and brings_history:
        return 0
    if held is None:
        return TAKEOVER_US if mine.number else FOUNDING_US
    return TAKEOVER_US if held.replicated and held.file != mine.file else 0


def wait_after_us(mine: Seat, held: Seat | None) -> int:
    """A scheduler without replicas only reads its seat, so its silence cannot be seen."""
    if held is None or held.file == mine.file or (held.replicated and mine.replicated):
        return 0
    return TAKEOVER_US


class Stillness:
    """For how long something that is looked at again and again has been the same."""

    def __init__(self) -> None:
        self._seen: tuple[object, int] | None = None

    def forget(self) -> None:
        self._seen = None

    def lasted_us(self, value: object, now_us: int) -> int:
        if self._seen is None or self._seen[0] != value:
            self._seen = (value, now_us)
        return now_us - self._seen[1]
