"""All that `rota show` says of one job, which is also its JSON."""

from msgspec import Struct

from rota_events.model.spec import JobSpec
from rota_events.protocol.views import JobView


class Use(Struct, kw_only=True):
    """What one attempt or task used, against what it asked for. None means unknown.

    Memory is that of one member of a gang, and cores are those of all its members. `cores_used` is
    the average over `ran_us`. Nodes report what was used when an attempt ends.
    """

    ran_us: int | None = None
    memory_asked_bytes: int | None = None
    peak_memory_bytes: int | None = None
    cores_asked: float = 0
    cores_used: float | None = None


class AttemptView(Struct, kw_only=True):
    """One attempt that reached a node. `end` says how it ended, and is empty until it has."""

    attempt: int
    nodes: list[str] = []
    started: str | None = None
    ended: str | None = None
    end: str = ""
    exit_code: int | None = None
    use: Use


class TaskFailure(Struct, kw_only=True):
    """A task that failed. `use` is left unknown where it would mix several attempts."""

    task: JobView
    use: Use


class JobDetails(Struct, kw_only=True):
    """A job, an array or a task, as of the fact `seq` and the time `at`.

    `attempts` has the latest ones, oldest first, and `job.attempt` counts them all. An array has
    none of its own. It has the first few `failed_tasks`, and `use` is then the most that any of its
    `tasks_measured` tasks used. Otherwise `use` is that of the last attempt that was measured.
    `line` is a task's ROTA_LINE. `retried_as` is the job that `rota retry` made of this one.
    """

    seq: int
    at: str
    job: JobView
    spec: JobSpec
    key: str
    line: str | None = None
    retried_as: str | None = None
    use: Use
    attempts: list[AttemptView] = []
    failed_tasks: list[TaskFailure] = []
    tasks_measured: int = 0
