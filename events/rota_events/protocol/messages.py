"""What travels between workers besides inputs. None of it is logged.

A node hears from the scheduler in one kind of message, `Orders`, which also carries its
receipts. It drops any that is for another incarnation, or whose (`epoch`, `seq`) is below the
highest it has heard. So an order that arrives late cannot start an allocation that the node has
since finished and forgotten, and whatever a dropped message held is sent again in answer to the
next heartbeat.
"""

from typing import Literal

from rota_events.model.config import PoolConfig
from rota_events.model.resources import Resources
from rota_events.model.spec import JobSpec, Name, Value


class Order(Value, frozen=True, kw_only=True, tag_field="type"):
    allocation: str


class Start(Order, frozen=True, kw_only=True, tag="start"):
    """Run an allocation, or only prepare for it if it is a `placeholder`.

    The node forgets the placeholder that this `replaces`, and gives up on a start that takes
    longer than `within_us`, unless an outside system has accepted it. `nodes` and `addresses`
    are those of a gang's members, by rank.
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


class Stop(Order, frozen=True, kw_only=True, tag="stop"):
    """TERM now and KILL after the job's grace. If the node never had it, it reports it stopped."""

    token: int


class Discard(Order, frozen=True, kw_only=True, tag="discard"):
    """The log has released this allocation. Stop it if it runs; otherwise just forget it."""


class Renice(Order, frozen=True, kw_only=True, tag="renice"):
    """The job's priority changed, which matters where an outside system queues it."""

    priority: int


AnyOrder = Start | Stop | Discard | Renice


class Orders(Value, frozen=True, kw_only=True):
    """Everything for one node, as of `seq`.

    `acked` are the batches now committed, and `beat` is the heartbeat answered. A node whose
    `standing` is `unknown` must join; one that is `removed` or `refused` is told why in `detail`.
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


class Heartbeat(Value, frozen=True, kw_only=True, tag_field="type", tag="heartbeat"):
    """What a node really holds. `as_of` is the highest `seq` it had heard before it looked.

    `running` is all that has not ended, placeholders too; `stopping` is the part of it that was
    told to stop; `ended` is what waits for its receipt. `priorities` are those last heard for what
    waits in an outside system.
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


class PoolOrder(Value, frozen=True, kw_only=True):
    """For a pool's provider, which answers with `Provided`. Repeated until it has."""

    action: Literal["create", "destroy"]
    cluster: str
    epoch: int
    node: str
    pool: str
    config: PoolConfig


class Reply(Value, frozen=True, kw_only=True):
    """The answer to a request, sent after its commit. With an `error`, nothing changed.

    `jobs` are the ids submitted or changed, and `repeat` says that the key had been used.
    `culprit` leads to the cause of the error: a job's position in a submission, and its field.
    """

    seq: int
    error: str = ""
    jobs: list[str] = []
    notes: list[str] = []
    repeat: bool = False
    culprit: list[int | str] = []
