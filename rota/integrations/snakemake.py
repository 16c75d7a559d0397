"""The executor behind `snakemake --executor rota`, which runs each of Snakemake's jobs as a job."""

import shlex
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Optional

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.jobs import JobExecutorInterface
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

import rota
from rota_events.errors import BadInput, RotaError, Unreachable
from rota_events.model.spec import MAX_NAME_LENGTH

OPTION_PREFIX = "rota_"
GPU_RESOURCES = ("gpu", "gpus", "nvidia_gpu")
SLURM_RESOURCES = ("cpus_per_task", "mem_mb_per_cpu", "gres", "gpu_model", "constraint", "nodes")
MIB = 1 << 20
SNAKEMAKES_PAUSE_S = 10
PAUSE_S = 0.5

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    auto_deploy_default_storage_provider=False,
)


def _setting(help: str) -> Any:
    return field(default=None, metadata={"help": help})


@dataclass
class ExecutorSettings(ExecutorSettingsBase):  # type: ignore[misc]
    """The flags that begin with `--rota-`. Snakemake's parser cannot read `str | None`."""

    queue: Optional[str] = _setting("The queue of rules with no `rota_queue`.")  # noqa: UP045
    dir: Optional[str] = _setting("The cluster's folder. Default: ROTA_DIR.")  # noqa: UP045
    url: Optional[str] = _setting("The cluster's NATS server. Default: ROTA_URL.")  # noqa: UP045


def job_options(threads: int, resources: Mapping[str, Any]) -> dict[str, object]:
    """Return the options of `rota.job_spec` for a job's threads and resources."""
    from rota.client.specs import check_single

    runtime = resources.get("runtime")
    own = {
        name.removeprefix(OPTION_PREFIX): value
        for name, value in resources.items()
        if name.startswith(OPTION_PREFIX)
    }
    check_single(own, "Snakemake")
    return {
        "cpu": max(threads, 1),
        "memory": _memory_bytes(resources) or None,
        "gpu": next((resources[name] for name in GPU_RESOURCES if name in resources), None),
        "time_limit": f"{runtime}m" if runtime else None,
    } | own


def meant_for_slurm(resources: Iterable[str]) -> set[str]:
    """Return the names of the resources that Snakemake's Slurm executor obeys and this does not."""
    return {name for name in resources if name.startswith("slurm_") or name in SLURM_RESOURCES}


def _memory_bytes(resources: Mapping[str, Any]) -> int:
    """Return the memory that the rule asked for.

    Snakemake derives `mem_mb` from `mem`, and `mem_mib` from `mem_mb`, but not the reverse. So a
    `mem_mib` that differs from `mem_mb` is the rule's own, and that `mem_mb` is only the default.
    """
    for name in ("mem_mb", "mem_mib"):
        if not isinstance(resources.get(name, 0), int):
            raise BadInput(f"{name} must be a whole number, not {resources[name]!r}")
    decimal: int = resources.get("mem_mb", 0) * 1_000_000
    binary: int = resources.get("mem_mib", 0) * MIB
    return decimal if "mem" in resources or not binary or 0 <= binary - decimal < MIB else binary


class Executor(RemoteExecutor):  # type: ignore[misc]
    """Submits Snakemake's job scripts, and tells Snakemake how they ended."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        # This comes first, because the base class starts the thread that checks the jobs.
        if workflow.remote_execution_settings.immediate_submit:
            raise WorkflowError("Rota's executor does not support --immediate-submit")
        if not workflow.storage_settings.assume_common_workdir:
            raise WorkflowError("Rota moves no files, so --shared-fs-usage cannot be none")
        settings = workflow.executor_settings
        try:
            self._client = rota.connect(settings.dir, settings.url)
        except RotaError as error:
            raise WorkflowError(f"Rota: {error}") from None
        # The base class's list of active jobs is empty while it checks them.
        self._unfinished: set[str] = set()
        self._reachable = True
        self._noted: set[str] = set()
        super().__init__(workflow, logger)
        if workflow.remote_execution_settings.seconds_between_status_checks == SNAKEMAKES_PAUSE_S:
            self.next_seconds_between_status_checks = PAUSE_S

    def run_job(self, job: JobExecutorInterface) -> None:
        # The script holds the values of `envvars`, which a command would put in the log.
        script = self.get_jobscript(job)
        self.write_jobscript(job, script)
        common = {
            "name": job.name[:MAX_NAME_LENGTH],
            "queue": self.executor_settings.queue,
            "cwd": self.workflow.workdir_init,
        }
        resources = dict(job.resources.items())
        for name in sorted(meant_for_slurm(resources) - self._noted):
            self._noted.add(name)
            self.logger.warning(f"Rota: the resource {name} is for Slurm, and has no effect.")
        try:
            options = common | job_options(job.threads, resources)
            spec = rota.job_spec([script], **options)
            submitted = self._client.submit(spec, timeout=None)
        except BadInput as error:
            self.report_job_error(SubmittedJobInfo(job), msg=f"Rota refused the job: {error}\n")
            return
        except Unreachable as error:
            raise WorkflowError(f"Rota: {error}") from None
        self._unfinished.add(submitted.id)
        self.report_job_submission(SubmittedJobInfo(job, external_jobid=submitted.id))
        self.logger.info(f"Job {job.jobid} is Rota's job {submitted}.")

    def get_job_args(self, job: JobExecutorInterface) -> str:
        """Return the job's arguments. A group is told to use only the cores that it asked for."""
        cores = f" --cores {max(job.threads, 1)}" if job.is_group() else ""
        return f"{super().get_job_args(job)}{cores}"

    def get_envvar_declarations(self) -> str:
        """Return the exports, quoted for the shell. The base class quotes them for Python."""
        pairs = [f"{name}={value}" for name, value in self.envvars().items()]
        return f"export {shlex.join(pairs)} &&" if pairs else ""

    async def check_active_jobs(
        self, active_jobs: list[SubmittedJobInfo]
    ) -> AsyncIterator[SubmittedJobInfo]:
        from rota.client.failures import describe_failure

        finished = self._poll([each.external_jobid for each in active_jobs])
        self._unfinished.difference_update(finished)
        for each in active_jobs:
            if (view := finished.get(each.external_jobid)) is None:
                yield each
            elif view.state == "succeeded":
                self.report_job_success(each)
            else:
                self.report_job_error(each, msg=f"{describe_failure(self._client, view)}\n")

    def _poll(self, jobs: list[str]) -> "dict[str, rota.JobView]":
        try:
            finished = self._client.poll(*jobs)
        except Unreachable as error:
            if self._reachable:
                self.logger.warning(f"Waiting for Rota: {error}")
            self._reachable = False
            return {}
        self._reachable = True
        return {view.job: view for view in finished}

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        if jobs := sorted(self._unfinished):
            self._unfinished.clear()
            try:
                self._client.cancel(*jobs)
            except RotaError as error:
                self.logger.error(f"Rota: {error}. Later, run: rota cancel {' '.join(jobs)}")

    def shutdown(self) -> None:
        self.cancel_jobs([])  # After an error in a check, Snakemake leaves without cancelling.
        super().shutdown()
        self._client.close()
