"""Parses what `squeue` prints.

Names and reasons can hold spaces, bars and line breaks, so fields and jobs end in control
characters. Text that still cannot be read is counted, since it might be any job.
"""

from rota_events.model.spec import Value

FIELD_END, JOB_END = "\x1f", "\x1e"
# With a suffix and no width, squeue neither pads a field nor cuts it.
FORMAT = (
    "".join(
        f"{field}:{FIELD_END},"
        for field in ("JobID", "State", "PriorityLong", "Nice", "exit_code", "Reason")
    )
    + f"Name:{JOB_END}"
)
FINAL_STATES = frozenset(
    {
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    }
)


class SlurmJob(Value, frozen=True, kw_only=True):
    """One job as listed.

    `exit_code` counts only once it has `finished`, and signal N is 128 + N.
    """

    id: str
    name: str
    state: str
    priority: int = 0
    nice: int = 0
    reason: str = ""
    exit_code: int = 0

    @property
    def finished(self) -> bool:
        """Whether its state is final. In any other, such as COMPLETING, it may have processes."""
        return self.state in FINAL_STATES


class SqueueListing(Value, frozen=True, kw_only=True):
    """One run of `squeue`.

    A job that is not in `jobs` is absent only if nothing was `unreadable`.
    """

    jobs: list[SlurmJob] = []
    unreadable: int = 0


def parse_listing(text: str) -> SqueueListing:
    *entries, rest = text.split(JOB_END)
    jobs = [job for entry in entries if (job := _parse_job(entry.lstrip("\n")))]
    return SqueueListing(jobs=jobs, unreadable=len(entries) - len(jobs) + bool(rest.strip()))


def _parse_job(entry: str) -> SlurmJob | None:
    try:
        number, state, priority, nice, status, reason, name = entry.split(FIELD_END)
        return SlurmJob(
            id=str(int(number)),
            name=name,
            state=state,
            priority=int(priority),
            nice=int(nice),
            reason="" if reason == "None" else reason,
            exit_code=_exit_code(status),
        )
    except ValueError:
        return None


def _exit_code(status: str) -> int:
    """Return the exit code. Some versions print wait(2)'s status, and others `CODE:SIGNAL`.

    From 23.02 on, one that is not set is printed as nothing.
    """
    if not status:
        return 0
    if ":" in status:
        code, signal = map(int, status.split(":"))
    else:
        code, signal = int(status) >> 8 & 0xFF, int(status) & 0x7F
    return 128 + signal if signal else code
