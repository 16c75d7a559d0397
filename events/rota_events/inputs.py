"""Inputs ask or report. Each is logged beside the facts that the scheduler made of it."""

from typing import Annotated, Literal

from msgspec import Meta

from rota_events.model.config import Config
from rota_events.model.spec import Amounts, Duration, JobSpec, Name, Priority, Value


class Input(Value, frozen=True, kw_only=True, tag_field="type"):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Lead(Input, frozen=True, kw_only=True, tag="lead"):
    """A scheduler's first input. `cluster` names the cluster only if the log is empty.

    `rewound` says that the log may be an older copy, and nodes may have heard of what came later.
    """

    cluster: str
    scheduler: str = ""
    allow_test_events: bool = False
    rewound: bool = False


class Tick(Input, frozen=True, kw_only=True, tag="tick"):
    """A deadline has passed."""


class Reject(Input, frozen=True, kw_only=True, tag="reject"):
    """A worker set a malformed message aside; this leaves the trace of it."""

    input: str
    reason: str
    user: str = ""
    key: str = ""


class Past(Value, frozen=True, kw_only=True):
    """A finished job, which the state no longer holds."""

    job: str
    outcome: str
    user: str = ""
    seen: int = 0


class Request(Input, frozen=True, kw_only=True):
    """What a person asks. The scheduler's shell sets `user` and `admin` from the subject."""

    user: str = ""
    admin: bool = True
    test: bool = False


class Submit(Request, frozen=True, kw_only=True, tag="job.submit"):
    """Jobs that enter together or not at all. A second use of a user's key adds nothing.

    The shell attaches what the log's index knows: `earlier`, the ids that this key already
    gave, and `past`, the finished jobs that `after` names.
    """

    jobs: Annotated[list[JobSpec], Meta(min_length=1)]
    key: Name
    earlier: list[str] = []
    past: dict[str, Past] = {}


class JobRequest(Request, frozen=True, kw_only=True):
    """Selects unfinished jobs by id or name, or with `all`; `queue` and `owner` narrow it."""

    jobs: list[str] = []
    all: bool = False
    queue: str = ""
    owner: str = ""
    past: dict[str, Past] = {}


class Cancel(JobRequest, frozen=True, kw_only=True, tag="job.cancel"):
    """Stop the jobs, and do not run them again."""


class Hold(JobRequest, frozen=True, kw_only=True, tag="job.hold"):
    """Start no attempt of the jobs until they are resumed."""


class Resume(JobRequest, frozen=True, kw_only=True, tag="job.resume"):
    """End a hold."""


class Reprioritize(JobRequest, frozen=True, kw_only=True, tag="job.reprioritize"):
    """Give the jobs another priority."""

    priority: Priority


class Configure(Request, frozen=True, kw_only=True, tag="config.set"):
    """Replace the whole configuration."""

    config: Config


class NodeRequest(Request, frozen=True, kw_only=True):
    node: Name
    reason: str = ""


class HoldNode(NodeRequest, frozen=True, kw_only=True, tag="node.hold"):
    """Give the node no new work."""


class DrainNode(NodeRequest, frozen=True, kw_only=True, tag="node.drain"):
    """Give the node no new work, and preempt what still runs after `within_us`."""

    within_us: Duration | None = None


class ResumeNode(NodeRequest, frozen=True, kw_only=True, tag="node.resume"):
    """End a hold or a drain."""


class RemoveNode(NodeRequest, frozen=True, kw_only=True, tag="node.remove"):
    """Stop and requeue the node's jobs, then remove it. `force` waits for no confirmation."""

    force: bool = False


class FromNode(Input, frozen=True, kw_only=True):
    """`incarnation` rises with each start of a node-manager; `batch` is echoed as its receipt."""

    node: Name
    incarnation: int
    cluster: str = ""
    batch: int = 0


class Join(FromNode, frozen=True, kw_only=True, tag="node.join"):
    """A node-manager's first word, sent again with a higher `batch` when its node changes.

    `home` identifies its folder, which tells a restart from a second node with the same name.
    `running` and `ended` are the allocations it has taken back.
    """

    home: str
    capacity: Amounts
    labels: dict[str, str] = {}
    gpus: list[str] = []
    address: str = ""
    lifetime_us: Duration | None = None
    running: list[str] = []
    ended: list[str] = []
    test: bool = False


class End(Value, frozen=True, kw_only=True):
    """How an allocation ended on its node.

    `exited`: by itself, before any signal from Rota. `stopped`: after such a signal, or told to
    stop before it began. `vanished`: it is gone, and its exit status with it.
    Death by signal N is exit code 128 + N.
    """

    how: Literal["exited", "stopped", "start-failed", "start-timeout", "vanished"]
    exit_code: int | None = None
    detail: str = ""
    blame: Literal["job", "node"] = "node"
    peak_memory_bytes: int | None = None
    cpu_us: int | None = None


class Report(Value, frozen=True, kw_only=True):
    """All that has happened to an allocation so far, so that reports may repeat or overtake."""

    allocation: str
    token: int
    prepared: bool = False
    dispatched: str = ""
    waiting: str = ""
    started: bool = False
    signals: list[Literal["TERM", "KILL"]] = []
    end: End | None = None


class Progress(FromNode, frozen=True, kw_only=True, tag="node.progress"):
    """News of a node's allocations, sent until its `batch` is acknowledged."""

    reports: list[Report]


class Observe(Input, frozen=True, kw_only=True, tag="node.observe"):
    """A look at a node, begun when `as_of` was the highest `seq` heard."""

    node: Name
    ok: bool
    as_of: int
    absent: list[str] = []


class LoseNode(Input, frozen=True, kw_only=True, tag="node.lose"):
    """The scheduler listened for a whole `node_timeout` and heard nothing from the node.

    It is said `again` of a silent node when the wall clock has leapt, to count its silence afresh.
    """

    node: Name
    again: bool = False


class ReturnNode(Input, frozen=True, kw_only=True, tag="node.return"):
    """A fresh heartbeat shows that a lost node runs only what the log says."""

    node: Name


class Provided(Input, frozen=True, kw_only=True, tag="pool.report"):
    """A provider's word on a pool's node. Only after `error` may the node exist all the same."""

    node: Name
    outcome: Literal["created", "quota", "capacity", "rate-limit", "error", "gone"]
    detail: str = ""
    retry_after_us: Duration | None = None


AnyRequest = (
    Submit
    | Cancel
    | Hold
    | Resume
    | Reprioritize
    | Configure
    | HoldNode
    | DrainNode
    | ResumeNode
    | RemoveNode
)
AnyInput = (
    AnyRequest | Lead | Tick | Reject | Join | Progress | Observe | LoseNode | ReturnNode | Provided
)
