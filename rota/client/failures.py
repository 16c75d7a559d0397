"""Says why a job did not succeed, for programs that run jobs on their user's behalf."""

from typing import TYPE_CHECKING

from rota_events.errors import RotaError
from rota_events.protocol.views import JobView

if TYPE_CHECKING:
    from rota.client.blocking import BlockingClient

TAIL_BYTES = 8192
TAIL_LINES = 30


class JobFailed(RotaError):
    """A job ended without giving its result. `job` is its view."""

    def __init__(self, message: str, job: JobView) -> None:
        super().__init__(message, job)
        self.job = job

    def __str__(self) -> str:
        return str(self.args[0])


def describe_failure(client: "BlockingClient", job: JobView) -> str:
    """Return how the job ended and where, followed by the end of its output."""
    where = f" on {', '.join(dict.fromkeys(job.nodes))}" if job.nodes else ""
    ending = f"Rota job {job.job} {job.state}{where}" + (f": {job.reason}" if job.reason else "")
    tail = b""
    try:
        for chunk in client.output(job.job, tail=TAIL_LINES):
            tail = (tail + chunk)[-TAIL_BYTES:]
    except RotaError as error:
        return f"{ending}\nIts output cannot be read: {error}"
    lines = tail.decode(errors="replace").splitlines()
    heading = [f"The end of its output (`rota logs {job.job}`):"] if lines else []
    return "\n".join([ending, *heading, *(f"  | {line}" for line in lines)])
