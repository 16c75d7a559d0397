"""The inputs, which ask the scheduler for something or report something to it.

Each is logged in the same record as the facts that the scheduler made of it. The docstring of an
input with a tag becomes its entry in the manual.
"""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from rota_events.model.config import Config
from rota_events.model.node_memory import Location, LogPosition
from rota_events.model.spec import (
    MAX_RETRIES,
    Amounts,
    Duration,
    IndexRange,
    JobSpec,
    Name,
    Priority,
    Value,
)


class Input(Value, frozen=True, kw_only=True, tag_field="type"):
    """The base of all inputs. `type` is an input's name in the log, such as `job.submit`."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Lead(Input, frozen=True, kw_only=True, tag="lead"):
    """A scheduler begins to lead, and this is its first input.

    `cluster` becomes the cluster's id only if the log is empty. `rewound` says that the log may be
    an older copy, so nodes may have heard of facts that it lacks. `boot` and `booted_us` let the
    next scheduler on this machine tell whether the clock was set in between.
    """

    cluster: str
    scheduler: str = ""
    allow_test_events: bool = False
    rewound: bool = False
    policies: list[str] = []
    boot: str = ""
    booted_us: int = 0


class StepClock(Input, frozen=True, kw_only=True, tag="clock.step"):
    """The scheduler has found that its wall clock was set by `by_us`.

    This is always the first input of its record.
    """

    by_us: int


class DropPolicy(Input, frozen=True, kw_only=True, tag="policy.drop"):
    """A user's policy has failed, so the scheduler is to go on without it."""

    policy: str
    detail: str


class Tick(Input, frozen=True, kw_only=True, tag="tick"):
    """A deadline has passed, so the scheduler must decide although nothing else has arrived."""


class Reject(Input, frozen=True, kw_only=True, tag="reject"):
    """A worker has set a malformed message aside. This input puts a trace of that in the log."""

    input: str
    reason: str
    user: str = ""
    key: str = ""


class Past(Value, frozen=True, kw_only=True):
    """A finished job that a request refers to.

    The state no longer holds it, so the request does. Of an array that `after_each` names, it also
    has the `indexes`, and those of them that were `unsuccessful`.
    """

    job: str
    outcome: str
    user: str = ""
    seen: int = 0
    skipped: bool = False
    indexes: list[IndexRange] = []
    unsuccessful: list[IndexRange] = []


class Request(Input, frozen=True, kw_only=True):
    """The base of the inputs that a person sends.

    The scheduler's shell sets `user` and `admin` from the message's subject, so that nobody can
    claim to be another user.
    """

    user: str = ""
    admin: bool = True
    test: bool = False


class Submit(Request, frozen=True, kw_only=True, tag="job.submit"):
    """A user submits jobs, which enter together or not at all.

    If the user has used `key` before, nothing is added. The scheduler fills in three fields from
    the log: `earlier` has the ids that this key already gave, `withdrawn` says that the key has
    been withdrawn, and `past` has the finished jobs that the jobs' `after` fields name.
    """

    jobs: Annotated[list[JobSpec], Meta(min_length=1)]
    key: Name
    earlier: list[str] = []
    past: dict[str, Past] = {}
    withdrawn: bool = False


WITHDRAWN = "the submission with this key was withdrawn"
"""The reason of the `input.refused` by which the log knows that a key has been withdrawn."""


class Withdraw(Request, frozen=True, kw_only=True, tag="job.withdraw"):
    """A user takes back their submission with this `key`, or an admin takes back an `owner`'s.

    If it has been committed, which `earlier` says, its unfinished jobs are cancelled. Otherwise its
    key is refused from here on. `found` says that the queue-watcher had the submission in hand.
    """

    key: Name
    owner: str = ""
    found: bool = False
    earlier: list[str] = []


class JobRequest(Request, frozen=True, kw_only=True):
    """The base of the requests about unfinished jobs.

    It selects the `jobs` that it names by id or name, or `all` of them. `queue` and `owner` narrow
    the selection.
    """

    jobs: list[str] = []
    all: bool = False
    queue: str = ""
    owner: str = ""
    past: dict[str, Past] = {}


class Cancel(JobRequest, frozen=True, kw_only=True, tag="job.cancel"):
    """A user asks to stop the selected jobs, and not to run them again.

    With `abandoned`, the scheduler asks on behalf of a user whose `rota shell` has gone silent.
    """

    abandoned: bool = False


class Hold(JobRequest, frozen=True, kw_only=True, tag="job.hold"):
    """A user asks that the selected jobs start no new attempt until they are resumed."""


class Resume(JobRequest, frozen=True, kw_only=True, tag="job.resume"):
    """A user asks to end the hold on the selected jobs."""


class Reprioritize(JobRequest, frozen=True, kw_only=True, tag="job.reprioritize"):
    """A user asks to give the selected jobs another priority."""

    priority: Priority


class JobChange(JobRequest, frozen=True, kw_only=True):
    """The base of the requests that give jobs other resources or limits.

    What is left out stays as it is. An amount of zero takes that resource away.
    """

    resources: Amounts = {}
    time_limit_us: Duration | None = None
    retries: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] | None = None

    def applied_to(self, spec: JobSpec) -> JobSpec:
        """Return the spec with these changes."""
        resources = {name: n for name, n in (spec.resources | self.resources).items() if n}
        return replace(
            spec,
            resources=resources if self.resources else spec.resources,
            time_limit_us=spec.time_limit_us if self.time_limit_us is None else self.time_limit_us,
            retries=spec.retries if self.retries is None else self.retries,
        )


class Update(JobChange, frozen=True, kw_only=True, tag="job.update"):
    """A user asks to change the resources, time limit or retries of the selected waiting jobs."""


class PlannedRetry(Value, frozen=True, kw_only=True):
    """One job that a `Retry` is to submit again, as its `user` and under `key`.

    If that has been done before, `earlier` has the id which it got, and there is no `spec`. In a
    spec, a dependency on a job that is planned before it, or on one of its tasks, means its retry.
    """

    job: str
    user: str
    key: str
    spec: JobSpec | None = None
    earlier: list[str] = []


class Retry(JobChange, frozen=True, kw_only=True, tag="job.retry"):
    """A user asks to submit again the named jobs that failed or were cancelled, with any changes.

    The jobs that were cancelled because of them come too, unchanged, and all enter or none does. A
    spec in `specs` takes the place of the job in its `retry_of`, but for that job's name, tasks and
    dependencies. `rota run` gives its file's `key`. The scheduler fills in `planned`, `past` and
    `notes` from the log, or else the `refusal`.
    """

    specs: list[JobSpec] = []
    key: str = ""
    planned: list[PlannedRetry] = []
    notes: list[str] = []
    refusal: str = ""


class Configure(Request, frozen=True, kw_only=True, tag="config.set"):
    """An admin asks to replace the cluster's whole configuration."""

    config: Config


class NodeRequest(Request, frozen=True, kw_only=True):
    """The base of the requests about one node."""

    node: Name
    reason: str = ""


class HoldNode(NodeRequest, frozen=True, kw_only=True, tag="node.hold"):
    """An admin asks that a node be given no new work until it is resumed."""


class DrainNode(NodeRequest, frozen=True, kw_only=True, tag="node.drain"):
    """An admin asks that a node be given no new work.

    With `within_us`, the jobs that still run on it after that long are preempted.
    """

    within_us: Duration | None = None


class ResumeNode(NodeRequest, frozen=True, kw_only=True, tag="node.resume"):
    """An admin asks to end a node's hold or drain."""


class RemoveNode(NodeRequest, frozen=True, kw_only=True, tag="node.remove"):
    """An admin asks to stop a node's jobs, queue them again, and then remove the node.

    With `force`, the scheduler does not wait for the node to confirm that they have stopped.
    """

    force: bool = False


class FromNode(Input, frozen=True, kw_only=True):
    """The base of the inputs that a node-manager sends.

    `incarnation` rises with each start of a node-manager. `batch` numbers the message, and the
    scheduler sends that number back as the receipt. `heard` is the last place in the log from which
    the node has taken orders.
    """

    node: Name
    incarnation: int
    cluster: str = ""
    batch: int = 0
    heard: LogPosition | None = None


class Join(FromNode, frozen=True, kw_only=True, tag="node.join"):
    """A node-manager offers its node to the cluster.

    It sends this when it starts, and again with a higher `batch` whenever the node changes. `home`
    identifies its folder, which tells a restart from a second node with the same name, and
    `location` tells a restart from a copy of that folder. `running` and `ended` list the
    allocations that it has taken over from an earlier node-manager. If it has been able to look,
    `orphans` lists the allocations that have any process on its machine.

    `closed` says why the node's back end wants no new work, which drains the node until a later
    join says otherwise. With `leaving`, the node's jobs are stopped and the node is removed. With
    `takes_ahead`, the node can keep tasks that are sent ahead until it has room for them.
    """

    home: str
    capacity: Amounts
    labels: dict[str, str] = {}
    gpus: list[str] = []
    address: str = ""
    lifetime_us: Duration | None = None
    running: list[str] = []
    ended: list[str] = []
    location: Location | None = None
    orphans: list[str] | None = None
    test: bool = False
    version: Annotated[str, Meta(max_length=64)] = ""
    closed: str = ""
    leaving: bool = False
    takes_ahead: bool = False


class End(Value, frozen=True, kw_only=True):
    """How an allocation ended on its node.

    - `exited` means that it ended by itself, before any signal from Rota.
    - `stopped` means that it ended after such a signal, or was told to stop before it began.
    - `vanished` means that its process is gone, and its exit status is unknown.
    - `evicted` means that the system behind the node refused it, or took its room away.

    Death by signal N gives the exit code 128 + N.
    """

    how: Literal["exited", "stopped", "start-failed", "start-timeout", "vanished", "evicted"]
    exit_code: int | None = None
    detail: str = ""
    blame: Literal["job", "node"] = "node"
    peak_memory_bytes: int | None = None
    cpu_us: int | None = None


class Report(Value, frozen=True, kw_only=True):
    """All that has happened to one allocation so far.

    It holds the whole history, so it does no harm if reports are repeated or overtake each other.
    When a task that was sent ahead takes over the room of one that has exited, each names the
    other: as its `successor`, and as its `predecessor`.
    """

    allocation: str
    token: int
    prepared: bool = False
    dispatched: str = ""
    waiting: str = ""
    started: bool = False
    signals: list[Literal["TERM", "KILL"]] = []
    end: End | None = None
    warned: bool = False
    predecessor: str = ""
    successor: str = ""


class Progress(FromNode, frozen=True, kw_only=True, tag="node.progress"):
    """A node reports what has happened to its allocations.

    It repeats the message until the scheduler acknowledges its `batch`.
    """

    reports: list[Report]


class Observe(Input, frozen=True, kw_only=True, tag="node.observe"):
    """A look at what runs on a node did not find the allocations in `absent`.

    `ok` says whether the look worked, and `as_of` is the highest `seq` that had been heard when it
    began.
    """

    node: Name
    ok: bool
    as_of: int
    absent: list[str] = []


class LoseNode(Input, frozen=True, kw_only=True, tag="node.lose"):
    """The scheduler has listened for a whole `node_timeout`, and heard nothing from a node.

    With `again`, the node was already silent but the scheduler's machine has slept, so its
    silence is counted afresh.
    """

    node: Name
    again: bool = False


class ReturnNode(Input, frozen=True, kw_only=True, tag="node.return"):
    """A fresh heartbeat from a lost node shows that it runs only what the log says it runs."""

    node: Name


class Provided(Input, frozen=True, kw_only=True, tag="pool.report"):
    """A provider reports on a pool's node: it was created, it is gone, or the request for it
    failed.

    Of the failures, only `error` leaves open whether the machine exists.
    """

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
    | Update
    | Retry
    | Configure
    | HoldNode
    | DrainNode
    | ResumeNode
    | RemoveNode
)
AnyInput = (
    AnyRequest
    | Lead
    | StepClock
    | DropPolicy
    | Tick
    | Reject
    | Withdraw
    | Join
    | Progress
    | Observe
    | LoseNode
    | ReturnNode
    | Provided
)
