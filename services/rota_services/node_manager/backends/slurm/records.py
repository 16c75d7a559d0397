"""Defines what is saved of each allocation, and reads a Slurm job's end as an allocation's.

Each allocation has a folder that Slurm's nodes can reach. The batch script runs the command only if
it can first make its own submission's start mark there. The node-manager can *void* a submission by
making that mark itself. Whichever comes first stands. So a copy that Slurm starts late does
nothing, and a job can be kept from ever starting while Slurm does not answer.
"""

from typing import Protocol

from msgspec import Struct

from rota_events.inputs import End, Report
from rota_events.model.spec import Value
from rota_events.protocol.messages import Start
from rota_services.slurm.listing import SlurmJob
from rota_services.slurm.requests import JOB_ERRORS

MACHINE_LOST = ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED")


class SlurmRecord(Struct, kw_only=True):
    """What is saved of one allocation.

    `sent` says that submission `number` may exist. All earlier ones are void.
    """

    stem: str
    cluster: str
    order: Start
    priority: int
    report: Report
    number: int = 1
    sent: bool = False
    stopping: bool = False

    @property
    def name(self) -> str:
        return f"{self.stem}-{self.number}"


class ScriptMarks(Value, frozen=True, kw_only=True):
    """What the batch script has left in its folder. `started_by` is a Slurm job's id."""

    started_by: str = ""
    term: bool = False
    kill: bool = False
    warned: bool = False
    exit_code: int | None = None
    cpu_us: int | None = None


class AllocationFolders(Protocol):
    """The core's access to the allocations' folders. Each method may raise OSError."""

    def create(self, record: SlurmRecord) -> None: ...

    def save(self, record: SlurmRecord) -> None: ...

    def marks(self, record: SlurmRecord) -> ScriptMarks: ...

    def void(self, record: SlurmRecord) -> bool:
        """Void the submission, and return whether it has never run and now never will."""

    def remove(self, record: SlurmRecord) -> None: ...


def end_of_run(record: SlurmRecord, marks: ScriptMarks, job: SlurmJob | None) -> End:
    """Return the end of a job that ran.

    `job` has finished, or is None if Slurm has forgotten it.
    """
    code = marks.exit_code
    if code is None and job and (job.exit_code or job.state == "COMPLETED"):
        code = job.exit_code
    if record.stopping and (marks.term or (record.report.signals and marks.exit_code is None)):
        return End(how="stopped", exit_code=code)
    if job is None:
        detail = "Slurm stopped it" if marks.term else ""
    else:
        detail = "" if job.state in ("COMPLETED", "FAILED") else f"Slurm ended it as {job.state}"
    if code == 0 and job and job.state == "OUT_OF_MEMORY":  # A child of it was killed.
        code = 137
    # A job that is evicted and exits tidily has not done its work.
    evicted = code == 0 and marks.term and bool(detail)
    if code is None or evicted or (job and job.state in MACHINE_LOST and marks.exit_code != 0):
        return End(how="vanished", detail=detail or "it left Slurm without an exit code")
    return End(how="exited", exit_code=code, detail=detail if code else "")


def end_without_run(record: SlurmRecord, job: SlurmJob | None) -> End:
    """Return the end of a job that Slurm accepted and never ran."""
    called = f"Slurm job {record.report.dispatched}"
    if job is None:  # Nothing was lost, so it is queued again at no cost to the job or the node.
        return End(how="stopped", detail=f"{called} was forgotten before it ran")
    if job.state == "CANCELLED":
        return End(how="vanished", detail=f"{called} was cancelled, not by Rota, before it ran")
    hint = ": can Slurm's nodes write in this node's --dir?" if job.state == "FAILED" else ""
    return End(how="start-failed", detail=f"{called} ended as {job.state} before it ran{hint}")


def end_of_refusal(message: str) -> End:
    """Return the end of a job that `sbatch` refused, blaming the job if it asked for too much."""
    of_job = JOB_ERRORS.search(message)
    return End(how="start-failed", detail=message, blame="job" if of_job else "node")
