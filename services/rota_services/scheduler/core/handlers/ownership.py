"""Says who may change a job."""

from rota_events import inputs
from rota_events.state.entities import Job


def forbidden(request: inputs.JobRequest, job: Job) -> str:
    """Return why the requester may not change the job, or "" if they may."""
    if request.test and not job.test:
        return f"{job.id} is real work, which test events cannot touch"
    if not request.admin and job.user != request.user:
        return f"{job.id} belongs to {job.user}, and only they or an admin may change it"
    return ""
