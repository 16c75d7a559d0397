"""Follows Slurm's jobs, for the readers of both slurmctld.log and the completion file."""

from msgspec.structs import replace

from rota_events.model.config import DEFAULT_QUEUE
from rota_replay.importers.slurm.job_index import SlurmAttempt
from rota_replay.importers.slurm.nodes import hosts
from rota_replay.importers.translator import Translator

_REASONS = {
    "CANCELLED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "lost",
    "BOOT_FAIL": "lost",
    "PENDING": "cancelled",
    "REQUEUED": "cancelled",
}


class Jobs:
    """The live jobs. `cpus` has the size of each node that slurm.conf defines."""

    def __init__(self, log: Translator, cpus: dict[str, int]) -> None:
        self.log, self._cpus = log, cpus
        self._members: dict[str, dict[str, None]] = {}
        self._running: dict[str, SlurmAttempt] = {}
        self._suspended: dict[str, SlurmAttempt] = {}

    def members(self, array: str) -> list[str]:
        """Return the live jobs that have this id, or that are tasks of the array with it."""
        return list(self._members.get(array, ()))

    def all(self) -> list[str]:
        return [job for members in self._members.values() for job in members]

    def attempt_of(self, job: str) -> SlurmAttempt | None:
        """Return the attempt that has started and not ended, even if it is suspended."""
        return self._running.get(job) or self._suspended.get(job)

    def submitted(self, about: SlurmAttempt, priority: int = 0) -> None:
        """Introduce a job. Slurm can requeue a finished job, which then gets a new id."""
        count = len(hosts(about.nodes)) or 1
        self._members.setdefault(_array_of(about.job), {})[about.job] = None
        self.log.submitted(
            about.job,
            {"cpu": max(about.cpus // count, 1)},
            queue=about.partition.partition(",")[0] or DEFAULT_QUEUE,
            priority=priority,
            name=about.name,
            user=about.user,
            count=count,
            time_limit_us=about.time_limit_us,
        )

    def started(self, attempt: SlurmAttempt, adopted: bool = False) -> None:
        """Start a job. Only its total of CPUs is told, so each node is charged its least share."""
        self.submitted(attempt)
        nodes, total = hosts(attempt.nodes), attempt.cpus
        if all(node in self._cpus for node in nodes):
            spare = sum(self._cpus[node] for node in nodes) - total
            shares = {node: self._cpus[node] - spare for node in nodes}
            if spare < 0 and len(nodes) > 1:
                shares = {node: self._cpus[node] for node in nodes}
                shares[nodes[0]] -= spare
        else:
            shares = dict.fromkeys(nodes, total // len(nodes))
        self._running[attempt.job] = attempt
        amounts = {node: {"cpu": max(cpus, 1)} for node, cpus in shares.items()}
        self.log.allocated(attempt.job, amounts, adopted=adopted)

    def _release(self, job: str, reason: str, exit_code: int | None = None) -> None:
        self._suspended.pop(job, None)
        if self._running.pop(job, None):
            self.log.released(job, self.log.stopping_as(job) or reason, exit_code)

    def stopping(self, job: str, reason: str, for_: str = "") -> None:
        if job in self._running:
            self.log.stopping(job, reason, for_)

    def requeued(self, job: str, reason: str) -> None:
        if self.attempt_of(job):
            self._release(job, reason)
            self.log.unlocked(job, reason)

    def suspended(self, job: str) -> None:
        """Free a suspended job's CPUs, which others may have though its processes remain."""
        if attempt := self._running.pop(job, None):
            self.log.released(job, "replaced", detail="it was suspended")
            self._suspended[job] = attempt

    def resumed(self, job: str) -> None:
        if attempt := self._suspended.pop(job, None):
            self.started(attempt, adopted=True)

    def resized(self, job: str, nodes: str) -> None:
        """Move a running job to other nodes. The log does not say how many CPUs it has there."""
        if attempt := self._running.get(job):
            self.log.released(job, "replaced", detail="it was resized")
            self.started(replace(attempt, nodes=nodes, cpus=0), adopted=True)

    def ended(self, job: str, reason: str, exit_code: int | None = None, words: str = "") -> None:
        if not self.log.is_live(job):
            return
        self._release(job, reason, exit_code)
        members = self._members.get(_array_of(job), {})
        members.pop(job, None)
        if not members:
            self._members.pop(_array_of(job), None)
        if reason == "exited" and not exit_code and not words:
            self.log.finished(job, exit_code=exit_code)
        else:
            outcome = "cancelled" if reason == "cancelled" else "failed"
            words = words or ("" if reason == "exited" else reason)
            self.log.finished(job, outcome, words, exit_code)

    def ended_as_recorded(self, record: SlurmAttempt, again: bool) -> None:
        """End an attempt by its record. `again` says that the job has a later record."""
        job, reason = record.job, _REASONS.get(record.state, "exited")
        if reason in ("preempted", "timeout") or record.state == "CANCELLED":
            self.stopping(job, reason)
        if again or record.state in ("PENDING", "REQUEUED"):
            self.requeued(job, reason)
        else:
            words = record.state
            if words == "COMPLETED" or (words == "FAILED" and record.exit_code):
                words = ""
            self.ended(job, reason, record.exit_code if reason == "exited" else None, words)


def _array_of(job: str) -> str:
    return job.replace("+", "_").partition("_")[0]
