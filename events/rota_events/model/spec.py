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
MAX_SCRIPT_BYTES = 100 << 10  # It travels as one argument, which Linux limits to 128 KiB.
MAX_COUNTERPARTS = 16
MAX_DURATION_US = 100 * 365 * DAY
LEAST_DISCONNECT_US = 2 * SECOND
MOST_DISCONNECT_US = DAY
DEFAULT_WINDOW = (24, 80)
NOTICE_NAME = "rota-notice"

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
SignalName = Literal["HUP", "INT", "TERM", "USR1", "USR2", "XCPU"]
LINUX_SIGNALS: dict[SignalName, int] = {
    "HUP": 1,
    "INT": 2,
    "USR1": 10,
    "USR2": 12,
    "TERM": 15,
    "XCPU": 24,
}

CONDITIONS = {"after": "succeeded", "after_any": "ended", "after_failed": "failed"}
"""For each field that lists whole jobs to wait for, what must have become of them."""
DEPENDENCY_FIELDS = (*CONDITIONS, "after_each")


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The base of the immutable things that are sent and logged."""


class ArraySpec(Value, frozen=True, kw_only=True):
    """The indexes of an array's tasks. With `lines`, task `i` gets `lines[i]` as ROTA_LINE."""

    ranges: list[IndexRange]
    lines: list[str] = []


class Fake(Value, frozen=True, kw_only=True):
    """What a test job does in place of running a command.

    With no duration, it runs until it is stopped. With `bad_command`, every start fails as that of
    a missing program does. In its first `checkpoints` attempts, it answers its job's `signal` by
    exiting with `requeue_on`.
    """

    duration_us: Duration | None = None
    exit_code: int = 0
    start_delay_us: Duration = 0
    stop_delay_us: Duration = 0
    bad_command: bool = False
    checkpoints: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = 0


class Signal(Value, frozen=True, kw_only=True):
    """A signal that warns a job, `before_us` ahead of its time limit."""

    name: SignalName
    before_us: Duration = 60 * SECOND


class Ended(Value, frozen=True, kw_only=True):
    """How a job ended, as its notice is told."""

    job: str
    name: str = ""
    outcome: str
    exit_code: int | None = None
    reason: str = ""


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


class Sbatch(Value, frozen=True, kw_only=True):
    """What a script that was written for Slurm asked for, beyond the job's own fields.

    `tasks` is 0 if it named no number. The job waits in the first of `partitions` that is a queue.
    `env` has the `SLURM_*` variables that are known at submission.
    """

    tasks: Annotated[int, Meta(ge=0, le=2**53)] = 0
    partitions: list[str] = []
    env: dict[str, str] = {}


class JobSpec(Value, frozen=True, kw_only=True):
    """All that a user says about one job, array or gang.

    A `command` that is a string runs in `sh`, and one that is a list runs without a shell. With
    a `script`, which is its text, `command` lists the script's name and its arguments.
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
    after_any: list[str] = []
    after_failed: list[str] = []
    after_each: list[str] = []
    throttle: Annotated[int, Meta(ge=1, le=MAX_ARRAY_TASKS)] | None = None
    begin: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] = ""
    hold: bool = False
    signal: Signal | None = None
    requeue_on: Annotated[int, Meta(ge=1, le=255)] | None = None
    max_requeues: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = 100
    notify: str = ""
    notice_of: Ended | None = None
    one_per_node: bool = False
    script: str = ""
    sbatch: Sbatch | None = None
    output: str = ""
    error: str = ""
    append_output: bool = False
    env_file: str = ""

    @property
    def needs_launcher(self) -> bool:
        """Whether the node must do more than run the command, which an older Rota would not."""
        return bool(self.script or self.output or self.error or self.env_file)

    @property
    def needs_recent_node(self) -> bool:
        """Whether a node of Rota 0.1.0 would leave out something that the job asks for."""
        return self.needs_launcher or bool(self.signal or self.terminal or self.notice_of)

    @property
    def dependencies(self) -> list[tuple[str, str]]:
        """Each reference to a job that this one waits for, after the field that holds it."""
        if not (self.after or self.after_any or self.after_failed or self.after_each):
            return []
        return [(key, ref) for key in DEPENDENCY_FIELDS for ref in getattr(self, key)]

    @property
    def begins_on_a_date(self) -> bool:
        """Whether `begin` has a date, such as 2027-01-20, rather than a delay or a time of day."""
        return self.begin[4:8:3] == "--"

    @property
    def signal_after_us(self) -> int | None:
        """How long after its start an attempt gets its `signal`, or None if it gets none."""
        if self.signal is None or self.time_limit_us is None:
            return None
        return max(self.time_limit_us - self.signal.before_us, 0)

    @property
    def when_disconnected(self) -> OnDisconnect:
        """The value of `on_disconnect`, or its default, which depends on `retries`."""
        return self.on_disconnect or ("replace" if self.retries else "wait")
