"""Questions that change nothing, and their answers. An answer shows only what is committed."""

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


class Query(Value, frozen=True, kw_only=True, tag_field="type"):
    pass


class Answer(Struct, Generic[T], kw_only=True, omit_defaults=True):
    """What the scheduler sends back for any query: a value, or why there is none."""

    value: T | None = None
    error: str = ""


class ViewCluster(Query, frozen=True, kw_only=True, tag="cluster"):
    """Gives a `ClusterView`, with no jobs or the unfinished ones."""

    jobs: bool = True


FACTS_IN_A_PAGE = 20_000


class ListFinished(Query, frozen=True, kw_only=True, tag="finished"):
    """Gives the views of jobs that finished in the page of facts above `after`, up to `upto`."""

    after: Natural
    upto: Natural


class FindJobs(Query, frozen=True, kw_only=True, tag="jobs"):
    """Gives `Found`: for each of `refs` (an id, or the latest of that name), or the asker's `key`.

    With `tasks`, an array is followed by the tasks that it has introduced.
    """

    refs: list[str] = []
    key: str = ""
    tasks: bool = False


class Found(Struct, kw_only=True):
    """`jobs` and `views` are the same jobs in the same order.

    `refusal` says why a key that gave no job was last refused.
    """

    cluster: str
    seq: int
    jobs: list[Job]
    views: list[JobView]
    refusal: str = ""


class WaitFor(Query, frozen=True, kw_only=True, tag="wait"):
    """Gives `Waited` once the jobs have finished, or after `within_us`, whichever is first.

    With no `refs` it means every job and array that is unfinished now.
    """

    refs: list[str] = []
    within_us: Annotated[int, Meta(ge=0, le=MINUTE)] = 0


class ListOutstanding(Query, frozen=True, kw_only=True, tag="outstanding"):
    """Gives ids: of all that is unfinished, and of the failures in the asker's present work."""


class Waited(Struct, kw_only=True):
    """`jobs` are the ids that the refs stood for, in order; `finished` are those that have."""

    jobs: list[str]
    finished: list[JobView]


class ReadRecords(Query, frozen=True, kw_only=True, tag="records"):
    """Gives `Records`, from record `number`, or from the one that holds fact `seq`."""

    number: Natural = 1
    seq: Natural | None = None


class Records(Struct, kw_only=True):
    """A few megabytes of records as stored, from number `first`, and where the log ends."""

    first: int
    stored: list[bytes]
    last_number: int
    last_seq: int


class ViewPools(Query, frozen=True, kw_only=True, tag="pools"):
    """Gives `Pools`."""


class PoolView(Struct, kw_only=True):
    """Of its `machines`, those that are nodes are `wanted`, and those known to exist are `made`.

    `orders` are all that its provider owes an answer to.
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
    cluster: str
    epoch: int
    pools: dict[str, PoolView]


AnyQuery = (
    ViewPools | ViewCluster | ListFinished | FindJobs | WaitFor | ListOutstanding | ReadRecords
)

MAX_OUTPUT_CHUNK = 512 * 1024


class ReadOutput(Value, frozen=True, kw_only=True):
    """Asked of the node that ran the attempt, which answers with `Output`."""

    job: Name
    attempt: Natural
    rank: Natural = 0
    offset: Natural = 0
    cluster: str = ""


class Output(Value, frozen=True, kw_only=True):
    """At most MAX_OUTPUT_CHUNK bytes. `complete`: the attempt has ended, and this is its last."""

    data: bytes = b""
    complete: bool = False
    error: str = ""
