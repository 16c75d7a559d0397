"""Defines the lines of JSON that a node-manager and its supervisor exchange on a Unix socket.

The supervisor opens with `Hello`. After that, each of its lines is a list of reports, and each of
the manager's is a list of requests. A supervisor may be older than its manager, so a change that
the older one would misread needs a new `VERSION`. Tags and field names are part of the protocol,
and of the journal's format.
"""

from rota_events.model.spec import Inherited, Value
from rota_events.protocol.messages import Recall
from rota_services.node_manager.backends.commands import Forget, Renew, Terminate
from rota_services.node_manager.backends.interface import KeptAllocation

VERSION = 1

REVISION = 3
"""Rises when plans gain a field that an older supervisor ignores. Such a one is soon replaced."""

MARKER = "ROTA_ALLOCATION"
"""A variable that tells an allocation's processes from all others."""

NODE_AT_FAULT = 70
"""The exit code of a `prepare` that would fail for any job.

From a `cleanup`, it says that the work never started, and that no job's would have.
"""

OUT_OF_MEMORY = 71
"""The exit code of a `cleanup` that did its work, and found the job killed for its memory."""

NEVER_STARTED = 72
"""The exit code of a `cleanup` that did its work, and found that this job could not be started."""

RUNTIME_LOST = 73
"""The exit code of a `cleanup` that found the runtime restarted or gone, and must be run again."""


class Account(Value, frozen=True):
    uid: int
    gid: int
    groups: list[int]


class TerminalDevice(Value, frozen=True):
    """A pseudo-terminal, whose `path` is its own only while the process `holder` lives."""

    path: str
    holder: int


class ProcessPlan(Value, frozen=True, kw_only=True, tag="Plan"):
    """Asks for `prepare`, `argv` and `cleanup` to be run in order, each if it is given.

    A placeholder has no `argv`. `cleanup` runs however the others end. `cgroup` is a folder to be
    made for `argv`, with `memory_bytes` as its limit. With `proxy`, `argv` only stands for work
    that is done elsewhere, and is not measured. That work is measured if `prepare` leaves the id of
    a container's process in `pid_file`. If there is a `started_file`, the work has started only
    once that file exists. With a `terminal`, `argv` reads and writes that and not `output`.
    `warning` names a signal to send `warn_after_us` after `argv` starts. A plan that is `ahead`
    waits until `start_by_us` for the exit of a job with the same `slot`.

    Entering a cgroup takes longer than a short job does. So a job that needs no limit is moved into
    its `late_cgroup` after a second. With `proxy`, it is the container's process that is moved.
    """

    allocation: str
    token: int
    env: dict[str, str]
    cwd: str
    output: str
    grace_us: int
    start_by_us: int
    lease_until_us: int | None = None
    prepare: list[str] = []
    argv: list[str] = []
    cleanup: list[str] = []
    proxy: bool = False
    pid_file: str = ""
    account: Account | None = None
    cgroup: str = ""
    memory_bytes: int = 0
    max_output_bytes: int = 0
    inherited: Inherited | None = None
    late_cgroup: str = ""
    started_file: str = ""
    terminal: TerminalDevice | None = None
    warning: str = ""
    warn_after_us: int = 0
    slot: str = ""
    ahead: bool = False


SupervisorRequest = ProcessPlan | Terminate | Forget | Renew | Recall


class HelloHeader(Value, frozen=True):
    """The part of `Hello` that is the same in every version."""

    version: int
    pid: int


class Hello(HelloHeader, frozen=True):
    """The supervisor's first line, which lists the allocations that it has."""

    kept: list[KeptAllocation]
    revision: int = 0


class LineBuffer:
    """Cuts a stream into lines."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> list[bytearray]:
        self._rest += data
        if b"\n" not in data:
            return []
        *lines, self._rest = self._rest.split(b"\n")
        return lines
