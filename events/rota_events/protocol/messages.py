"""The messages that workers exchange besides inputs. None of them is logged.

A node hears from the scheduler in one kind of message, `Orders`, which also carries its receipts.
The node drops a message that is meant for another incarnation, or whose `epoch` and `seq` are below
the highest that it has heard. So an order that arrives late cannot start an allocation that the
node has since finished and forgotten. Whatever a dropped message held is sent again in answer to
the node's next heartbeat.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from rota_events.model.config import PoolConfig
from rota_events.model.node_memory import LogPosition
from rota_events.model.resources import Resources
from rota_events.model.spec import JobSpec, Name, Value


class Order(Value, frozen=True, kw_only=True, tag_field="type"):
    """The base of the scheduler's orders about one allocation."""

    allocation: str


class Start(Order, frozen=True, kw_only=True, tag="start"):
    """Run an allocation, or only prepare for it if it is a `placeholder`.

    The node forgets the placeholder that this allocation `replaces`. It gives up on a start that
    takes longer than `within_us`, unless an outside system has accepted the work. `nodes` and
    `addresses` are those of a gang's members, by rank, and `port` is where they can meet.

    A task that is sent `ahead` has no room yet. It starts when a task like it exits on the node,
    and ends as `stopped` if none has done so `within_us`.
    """

    job: str
    token: int
    attempt: int
    user: str
    priority: int
    resources: Resources
    spec: JobSpec
    within_us: int
    gpus: list[str] = []
    index: int | None = None
    line: str | None = None
    rank: int = 0
    nodes: list[str] = []
    addresses: list[str] = []
    placeholder: bool = False
    replaces: str | None = None
    port: int = 0
    command: str | list[str] | None = None
    """The job's command, if that in `spec` is only there to stop a node of an older Rota."""
    ahead: bool = False


class Stop(Order, frozen=True, kw_only=True, tag="stop"):
    """Send TERM now, and KILL after the job's grace.

    A node that never had the allocation reports it as stopped.
    """

    token: int


class Recall(Order, frozen=True, kw_only=True, tag="recall"):
    """Report a task that was sent ahead as stopped, unless it has started already."""

    token: int


class Discard(Order, frozen=True, kw_only=True, tag="discard"):
    """Forget an allocation that the log has released, after stopping it if it still runs."""


class Renice(Order, frozen=True, kw_only=True, tag="renice"):
    """Change the priority of an allocation that waits in an outside system's queue."""

    priority: int


AnyOrder = Start | Stop | Recall | Discard | Renice


class Orders(Value, frozen=True, kw_only=True):
    """All that the scheduler has to tell one node, as of `seq`.

    `acked` lists the node's batches that are now committed, and `beat` is the heartbeat that this
    message answers. A node whose `standing` is `unknown` must join. One that is `removed` or
    `refused` is told why in `detail`.

    `leader` names this scheduler, and `follows` is where the log ended when it was elected. A
    node that has heard more than that, or that is told `rewound`, must join again before it obeys.
    The receipt of a join then has `jobs_known`, above which any job id that the node has seen
    belongs to a job that the log has forgotten.
    """

    cluster: str
    epoch: int
    seq: int
    incarnation: int
    node_timeout_us: int
    standing: Literal["member", "unknown", "removed", "refused"] = "member"
    detail: str = ""
    acked: list[int] = []
    beat: int | None = None
    orders: list[AnyOrder] = []
    leader: int | None = None
    follows: LogPosition | None = None
    rewound: bool = False
    jobs_known: int | None = None


class Heartbeat(Value, frozen=True, kw_only=True, tag_field="type", tag="heartbeat"):
    """A node's regular list of the allocations that it really has.

    `as_of` is the highest `seq` that the node had heard before it looked. `running` has all that
    has not ended, including placeholders, and `stopping` is the part of that which was told to
    stop. `ended` has those whose end awaits its receipt. `priorities` has the last priority that
    the node heard for each allocation that waits in an outside system.
    """

    node: Name
    incarnation: int
    cluster: str
    beat: int
    as_of: int
    running: list[str] = []
    stopping: list[str] = []
    ended: list[str] = []
    priorities: dict[str, int] = {}
    heard: LogPosition | None = None


class PoolOrder(Value, frozen=True, kw_only=True):
    """Tells a pool's provider to create or destroy a node.

    It is repeated until the provider answers with `Provided`.
    """

    action: Literal["create", "destroy"]
    cluster: str
    epoch: int
    node: str
    pool: str
    config: PoolConfig


MOST_NOTES = 20
"""Of one kind, in a reply."""


class Reply(Value, frozen=True, kw_only=True):
    """The answer to a request, which is sent after the request's record is committed.

    If there is an `error`, nothing changed, and `culprit` leads to the cause: a job's position in a
    submission, and its field. `jobs` are the ids that were submitted or changed, and `repeat` says
    that the submission's key had been used before. For a retry, `retry_of` has the old id of each
    of the `jobs`.
    """

    seq: int
    error: str = ""
    jobs: list[str] = []
    notes: list[str] = []
    repeat: bool = False
    culprit: list[int | str] = []
    retry_of: list[str] = []


def note_ignored(reply: Reply, unknown: Sequence[str]) -> Reply:
    """Return the reply with a note on each unknown field of its request."""
    notes = [f"ignored: {each}" for each in unknown]
    return replace(reply, notes=[*reply.notes, *notes]) if notes else reply


class OversizedFact(Value, frozen=True, kw_only=True):
    """Is published in place of a fact whose `oversized` bytes do not fit in one message."""

    seq: int
    at: str
    type: str
    oversized: int


class OversizedAnswer(Value, frozen=True, kw_only=True):
    """Is sent to a plain inbox in place of an answer whose `oversized` bytes do not fit in it.

    Unlike other errors, this one does not mean that the request had no effect.
    """

    error: str
    oversized: int
