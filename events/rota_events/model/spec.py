"""A job as its user asked for it. The bounds here are enforced whenever one is decoded.

After you add a field to `JobSpec`, tests/system/completeness names every other place that must
learn of it.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from rota_events.model.resources import CPU, MILLI
from rota_events.times import DAY, SECOND

MAX_ARRAY_TASKS = 10_000_000
MAX_GANG_MEMBERS = 10_000
MAX_NAME_LENGTH = 256
MAX_RETRIES = 1_000_000
MAX_DURATION_US = 100 * 365 * DAY
LEAST_DISCONNECT_US = 2 * SECOND
MOST_DISCONNECT_US = DAY
DEFAULT_WINDOW = (24, 80)

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Amounts = dict[Name, Annotated[int, Meta(ge=0, le=2**62)]]
Duration = Annotated[int, Meta(ge=0, le=MAX_DURATION_US)]
Priority = Annotated[int, Meta(ge=-(2**62), le=2**62)]
Index = Annotated[int, Meta(ge=0, le=2**53)]
IndexRange = tuple[Index, Index, Annotated[int, Meta(ge=1, le=2**53)]]
"""First, last (inclusive) and step."""

Cells = Annotated[int, Meta(ge=1, lt=2**16)]
WindowSize = tuple[Cells, Cells]
"""Rows and columns."""

OnDisconnect = Literal["wait", "replace", "stop"]
Ulimit = Literal["as", "core", "cpu", "data", "fsize", "nofile", "stack"]
"""A limit of `setrlimit` that a job inherits. The others describe a machine, not a program."""


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The base of the immutable things that are sent and logged."""


class ArraySpec(Value, frozen=True, kw_only=True):
    """The indexes of an array's tasks. With `lines`, task `i` gets `lines[i]` as ROTA_LINE."""

    ranges: list[IndexRange]
    lines: list[str] = []


class Fake(Value, frozen=True, kw_only=True):
    """What a test job does in place of running a command.

    With no duration, it runs until it is stopped. With `bad_command`, every start fails as that of
    a missing program does.
    """

    duration_us: Duration | None = None
    exit_code: int = 0
    start_delay_us: Duration = 0
    stop_delay_us: Duration = 0
    bad_command: bool = False


class Inherited(Value, frozen=True, kw_only=True):
    """The submitter's umask and soft limits. A limit that is left out was unlimited."""

    umask: Annotated[int, Meta(ge=0, le=0o777)]
    ulimits: dict[Ulimit, Annotated[int, Meta(ge=0, le=2**62)]] = {}


class Terminal(Value, frozen=True, kw_only=True):
    """The terminal that `rota shell` asks for.

    The job ends once its client has been silent for `disconnect_timeout_us`. Input that is piped is
    not echoed, and output that is piped keeps its line ends as they are.
    """

    size: WindowSize = DEFAULT_WINDOW
    piped_input: bool = False
    piped_output: bool = False
    disconnect_timeout_us: Annotated[int, Meta(ge=LEAST_DISCONNECT_US, le=MOST_DISCONNECT_US)] = (
        20 * SECOND
    )


class JobSpec(Value, frozen=True, kw_only=True):
    """All that a user says about one job, array or gang.

    A `command` that is a string runs in `sh`, and one that is a list runs without a shell.
    """

    name: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] = ""
    command: str | list[str] = ""
    resources: Amounts = field(default_factory=lambda: {CPU: MILLI})
    queue: Name = "default"
    priority: Priority = 0
    count: Annotated[int, Meta(ge=1, le=MAX_GANG_MEMBERS)] = 1
    array: ArraySpec | None = None
    after: list[str] = []
    retries: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = 0
    backoff_us: Duration = SECOND
    time_limit_us: Duration | None = None
    grace_us: Duration = 10 * SECOND
    env: dict[str, str] = {}
    cwd: str = ""
    image: str = ""
    mounts: list[str] = []
    labels: dict[str, str] = {}
    node: str = ""
    preemptible: bool = True
    on_disconnect: OnDisconnect | None = None
    fake: Fake | None = None
    retry_of: str = ""
    inherited: Inherited | None = None
    terminal: Terminal | None = None

    @property
    def when_disconnected(self) -> OnDisconnect:
        """The value of `on_disconnect`, or its default, which depends on `retries`."""
        return self.on_disconnect or ("replace" if self.retries else "wait")
