"""The queries, which change nothing, and their answers. An answer shows only what is committed."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from rota_events.model.config import PoolConfig
from rota_events.model.spec import Name, Value
from rota_events.protocol.messages import PoolOrder
from rota_events.protocol.views import JobView
from rota_events.state.entities import Job
from rota_events.times import MINUTE

T = TypeVar("T")
Natural = Annotated[int, Meta(ge=0, le=2**62)]
AnswerDelay = Annotated[int, Meta(ge=0, le=MINUTE)]


class Query(Value, frozen=True, kw_only=True, tag_field="type"):
    """The base of all the queries that the scheduler answers."""


class Answer(Struct, Generic[T], kw_only=True, omit_defaults=True):
    """The scheduler's answer to any query: a value, or an error that says why there is none."""

    value: T | None = None
    error: str = ""


class ViewCluster(Query, frozen=True, kw_only=True, tag="cluster"):
    """Asks for a `ClusterView`, which lists the unfinished jobs if `jobs` is set.

    With `causes`, each job that waits has the main cause of that.
    """

    jobs: bool = True
    causes: bool = False


class ViewConfig(Query, frozen=True, kw_only=True, tag="config"):
    """Asks for the `Config` that is in force."""


class ShowJob(Query, frozen=True, kw_only=True, tag="show"):
    """Asks for the `JobDetails` of one job. An attempt that runs is counted until `now_us`."""

    ref: str
    now_us: Annotated[int, Meta(ge=0, le=2**57)] = 0


FACTS_IN_A_PAGE = 20_000


class ListFinished(Query, frozen=True, kw_only=True, tag="finished"):
    """Asks for the views of the jobs that finished in one page of facts.

    The page begins after the `seq` in `after`, and ends no later than `upto`.
    """

    after: Natural
    upto: Natural


class FindJobs(Query, frozen=True, kw_only=True, tag="jobs"):
    """Asks for the jobs in `refs`, or those that the asker submitted under `key`, as `Found`.

    A name means the latest job of that name. With `tasks`, each array is followed by those of its
    tasks that the log has introduced. `causes` is as in `ViewCluster`.
    """

    refs: list[str] = []
    key: str = ""
    tasks: bool = False
    causes: bool = False


class Found(Struct, kw_only=True):
    """The answer to `FindJobs`. `jobs` and `views` are the same jobs, in the same order.

    If a key gave no job, `refusal` says why its submission was last refused.
    """

    cluster: str
    seq: int
    jobs: list[Job]
    views: list[JobView]
    refusal: str = ""


class WaitFor(Query, frozen=True, kw_only=True, tag="wait"):
    """Asks for a `Waited` once the jobs have finished, or after `within_us` if that is sooner.

    With no `refs`, it waits for every job and array that is unfinished now. Given a `name` of the
    asker's choice, the scheduler answers at once, and adds the unfinished jobs to the wait of that
    name, which it remembers for `RenewWait`.
    """

    refs: list[str] = []
    within_us: AnswerDelay = 0
    name: Annotated[str, Meta(max_length=64)] = ""


class RenewWait(Query, frozen=True, kw_only=True, tag="renew-wait"):
    """Asks for a `Waited` with the views that follow the `received` ones of a remembered wait.

    It comes once all the jobs or a page of them have finished, or else after `within_us`.
    """

    name: str
    received: Natural
    within_us: AnswerDelay = 0


class EndWait(Query, frozen=True, kw_only=True, tag="end-wait"):
    """Lets the scheduler forget a wait. It has no answer."""

    name: str


class ListProblems(Query, frozen=True, kw_only=True, tag="problems"):
    """Asks for the `problems` of the scheduler's health, by part.

    It is answered even while the scheduler cannot commit or has no leader lease.
    """


class ListOutstanding(Query, frozen=True, kw_only=True, tag="outstanding"):
    """Asks for the ids of all unfinished jobs, and of the failures in the asker's present work."""


class Waited(Struct, kw_only=True):
    """The answer to `WaitFor`, or with no `jobs` to `RenewWait`.

    `jobs` are the ids that the references stood for, in order, and `finished` has a view of each
    one that has finished. If the wait is `remembered`, `RenewWait` gives the missing views.
    """

    jobs: list[str]
    finished: list[JobView]
    remembered: bool = False


class ReadRecords(Query, frozen=True, kw_only=True, tag="records"):
    """Asks for `Records`, beginning with record `number` or with the one that holds fact `seq`."""

    number: Natural = 1
    seq: Natural | None = None


class Records(Struct, kw_only=True):
    """A few megabytes of records as they are stored, beginning with number `first`.

    `last_number` and `last_seq` say where the log ends.
    """

    first: int
    stored: list[bytes]
    last_number: int
    last_seq: int


class ViewPools(Query, frozen=True, kw_only=True, tag="pools"):
    """Asks for the state of every pool, as `Pools`."""


class PoolView(Struct, kw_only=True):
    """The state of one pool.

    Of its `machines`, those that are nodes of the cluster are `wanted`, and those that are known to
    exist are `made`. `orders` are those that its provider has yet to answer.
    """

    config: PoolConfig
    dropped: bool
    blocked: str
    blocked_detail: str
    blocked_until_us: int | None
    machines: list[str]
    wanted: list[str]
    made: list[str]
    orders: list[PoolOrder]


class Pools(Struct, kw_only=True):
    """The answer to `ViewPools`."""

    cluster: str
    epoch: int
    pools: dict[str, PoolView]


class RenewTerminal(Query, frozen=True, kw_only=True, tag="terminal"):
    """Says that the client of a job's terminal is still there, and asks for a `TerminalStatus`."""

    job: Name
    explain: bool = False


class TerminalStatus(Struct, kw_only=True):
    """The answer to `RenewTerminal`. `stopping` is the reason why the job is being stopped.

    If it was asked to `explain`, the view has the main cause of the job's wait.
    """

    view: JobView
    stopping: str = ""


AnyQuery = (
    ViewPools
    | ViewCluster
    | ViewConfig
    | ShowJob
    | ListFinished
    | FindJobs
    | WaitFor
    | ListOutstanding
    | ReadRecords
    | RenewWait
    | EndWait
    | ListProblems
    | RenewTerminal
)

MAX_OUTPUT_CHUNK = 512 * 1024
MAX_TAIL_BYTES = 16 << 20


class ReadOutput(Value, frozen=True, kw_only=True):
    """Asks the node that ran an attempt for its output from `offset` on, as `Output`.

    With `tail`, it begins that many lines before the end instead.
    """

    job: Name
    attempt: Natural
    rank: Natural = 0
    offset: Natural = 0
    cluster: str = ""
    tail: Natural | None = None


class Output(Value, frozen=True, kw_only=True):
    """At most MAX_OUTPUT_CHUNK bytes of an attempt's output.

    `complete` says that the attempt has ended, and that these are its last bytes. If a `tail` was
    asked for, `offset` says where that begins.
    """

    data: bytes = b""
    complete: bool = False
    error: str = ""
    offset: Natural | None = None
