"""submitit's executor for `cluster="rota"`. As a program, it is what each of those jobs runs.

submitit writes the id of an array's task with an underscore, so Rota's `j3.9` is `j3_9` there.
"""

import os
import signal
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from submitit.core import core, job_environment, logger, submission
from submitit.core.utils import DelayedSubmission, JobPaths

import rota
from rota_events.errors import BadInput, RotaError
from rota_events.times import MINUTE, SECOND

R = TypeVar("R")

REQUEUE_CODE = 85
CHECKPOINT_BEFORE_S = 90
SET_BY_SUBMITIT = {
    *("script", "array", "lines", "count", "one_per_node", "hold", "output", "error"),
    *("append_output", "signal", "requeue_on", "max_requeues"),
    "retries",  # submitit takes the first attempt's exception as the job's outcome.
}
STATES = {
    "queued": "PENDING",
    "locked": "PENDING",
    "running": "RUNNING",
    "succeeded": "COMPLETED",
    "failed": "FAILED",
    "cancelled": "CANCELLED",
}
FAILED_STATES = {"time limit": "TIMEOUT", "out of memory": "OUT_OF_MEMORY"}


def _rota_id(job_id: str) -> str:
    return job_id.replace("_", ".")


def _submitit_id(job: str) -> str:
    return job.replace(".", "_")


class RotaInfoWatcher(core.InfoWatcher):  # type: ignore[misc]
    """Keeps the states of this process's jobs, in the words of Slurm that submitit expects."""

    def register_job(self, job_id: str) -> None:
        # What is known under this id may be of another cluster's job.
        self._finished.discard(job_id)
        self._info_dict.pop(job_id, None)
        super().register_job(job_id)

    def get_state(self, job_id: str, mode: str = "standard") -> str:
        return str(self.get_info(job_id, mode).get("State", "UNKNOWN"))

    def update(self) -> None:
        if jobs := [_rota_id(each) for each in self._registered - self._finished]:
            self._num_calls += 1
            try:
                with rota.connect() as client:
                    for view in _known_views(client, jobs):
                        self._take(view)
            except RotaError as error:
                logger.get_logger().warning(f"Rota: {error}; the jobs' states may be old.")
        self._last_status_check = time.time()

    def _take(self, view: "rota.JobView") -> None:
        job_id, state = _submitit_id(view.job), STATES[view.state]
        if view.state == "failed":
            state = next((own for why, own in FAILED_STATES.items() if why in view.reason), state)
        nodes = ",".join(view.nodes)
        info = {"JobID": job_id, "State": state, "NodeList": nodes, "Reason": view.reason}
        self._info_dict[job_id] = info
        if view.finished:
            self._finished.add(job_id)


def _known_views(client: "rota.BlockingClient", jobs: list[str]) -> Iterator["rota.JobView"]:
    """Yield the jobs' views, less those of jobs that were unpickled from another cluster's time."""
    try:
        yield from client.find(*jobs).views
    except BadInput:
        if middle := len(jobs) // 2:
            yield from _known_views(client, jobs[:middle])
            yield from _known_views(client, jobs[middle:])


class RotaJob(core.Job[R]):  # type: ignore[misc]
    """A job of submitit's that runs on Rota."""

    watcher = RotaInfoWatcher(delay_s=10)

    def cancel(self, check: bool = True) -> None:
        try:
            with rota.connect() as client:
                client.cancel(_rota_id(self.job_id))
        except RotaError:
            if check:
                raise


class RotaExecutor(core.Executor):  # type: ignore[misc]
    """Submits submitit's calls to the cluster that ROTA_DIR or ROTA_URL names.

    A function with a `checkpoint` method is queued again at its time limit, up to
    `max_num_timeout` times. `python` is the interpreter on the nodes.
    """

    job_class = RotaJob

    def __init__(
        self, folder: str | Path, max_num_timeout: int = 3, python: str = sys.executable
    ) -> None:
        super().__init__(folder)
        self.max_num_timeout = max_num_timeout
        self.python = python

    @classmethod
    def affinity(cls) -> int:
        """Return 0, so that installing Rota never changes which cluster submitit picks."""
        return 0

    @classmethod
    def _valid_parameters(cls) -> set[str]:
        """Return the names that may follow `rota_`.

        None may be Slurm's too, or `AutoExecutor` would take the bare name away from Slurm.
        """
        from rota.client.specs import option_names

        return {*option_names(), "checkpoint_before"} - SET_BY_SUBMITIT

    def _internal_update_parameters(self, **parameters: Any) -> None:
        self._spec(self.parameters | parameters, calls=2)
        super()._internal_update_parameters(**parameters)

    def _spec(self, parameters: dict[str, Any], calls: int) -> "rota.JobSpec":
        """Return the spec of one job, or of an array, that is held until its files are in place."""
        own = dict(parameters)
        if reserved := sorted(SET_BY_SUBMITIT.intersection(own)):
            raise BadInput(f"a job of submitit's cannot have `{reserved[0]}`")
        if own.pop("tasks_per_node", 1) != 1:
            raise BadInput("tasks_per_node must be 1: give `nodes`, and start the others from it")
        minutes, gibibytes = own.pop("timeout_min", None), own.pop("mem_gb", None)
        nodes, before = own.pop("nodes", 1), own.pop("checkpoint_before", None)
        throttle = own.pop("throttle", None)
        command = [self.python, "-u", "-m", __name__, self.folder]
        if own.pop("stderr_to_stdout", False):
            command.append("--stderr-to-stdout")
        options = {
            "name": "submitit",
            "cpu": own.pop("cpus_per_task", None),
            "gpu": own.pop("gpus_per_node", None),
            "memory": f"{gibibytes}Gi" if gibibytes else None,
            "time_limit": f"{minutes}m" if minutes else None,
            "count": nodes,
            "one_per_node": nodes > 1,
            "hold": True,
        } | own
        options["env"] = {
            **options.get("env", {}),
            "SUBMITIT_EXECUTOR": self.name(),
            "SUBMITIT_PREEMPT_SIGNAL": RotaJobEnvironment.USR_SIG,
        }
        if calls > 1:
            options |= {"array": range(calls), "throttle": throttle}
        limit_us = rota.job_spec(command, **options).time_limit_us
        if limit_us or before:
            before = before or min(CHECKPOINT_BEFORE_S, (limit_us or 0) / SECOND / 2)
            options |= {
                "signal": f"{RotaJobEnvironment.USR_SIG}@{before}",
                "requeue_on": REQUEUE_CODE,
                "max_requeues": self.max_num_timeout + 1,
            }
        return rota.job_spec(command, **options)

    def _internal_process_submissions(
        self, delayed_submissions: list[DelayedSubmission]
    ) -> list[core.Job[Any]]:
        spec = self._spec(self.parameters, len(delayed_submissions))
        folder = JobPaths.get_first_id_independent_folder(self.folder)
        folder.mkdir(parents=True, exist_ok=True)
        pickles = [folder / f"{uuid.uuid4().hex}.pkl" for _ in delayed_submissions]
        try:
            for call, path in zip(delayed_submissions, pickles, strict=True):
                call.set_timeout((spec.time_limit_us or 0) // MINUTE, self.max_num_timeout)
                call.dump(path)
            with rota.connect() as client:
                return self._submit(client, spec, pickles)
        finally:
            for path in pickles:
                path.unlink(missing_ok=True)

    def _submit(
        self, client: "rota.BlockingClient", spec: "rota.JobSpec", pickles: list[Path]
    ) -> list[core.Job[Any]]:
        held = client.submit(spec, timeout=None)
        try:
            ids = [f"{held}_{n}" for n in range(len(pickles))] if spec.array else [held.id]
            for job_id, path in zip(ids, pickles, strict=True):
                self._prepare_files(job_id, spec.count, path)
            client.resume(held)
        except BaseException:
            held.cancel()
            raise
        return [RotaJob(self.folder, job_id, range(spec.count)) for job_id in ids]

    def _prepare_files(self, job_id: str, members: int, pickle: Path) -> None:
        for rank in range(members):
            paths = JobPaths(self.folder, job_id, rank)
            # Every cluster counts from j1, so the folder may hold another job's files by this id.
            for stale in (paths.result_pickle, paths.stdout, paths.stderr):
                stale.unlink(missing_ok=True)
            paths.folder.mkdir(parents=True, exist_ok=True)
        JobPaths(self.folder, job_id).move_temporary_file(pickle, "submitted_pickle")


class RotaJobEnvironment(job_environment.JobEnvironment):  # type: ignore[misc]
    """What `submitit.JobEnvironment()` gives in a job. Each member of a gang has its own node."""

    _env = {
        "job_id": "ROTA_JOB",
        "num_tasks": "ROTA_COUNT",
        "num_nodes": "ROTA_COUNT",
        "node": "ROTA_RANK",
        "global_rank": "ROTA_RANK",
    }

    @property
    def array_job_id(self) -> str | None:
        return self.raw_job_id.rpartition(".")[0] or None

    @property
    def array_task_id(self) -> str | None:
        return self.raw_job_id.partition(".")[2] or None

    @property
    def local_rank(self) -> int:
        return 0

    @property
    def hostnames(self) -> list[str]:
        return (os.environ.get("ROTA_ADDRESSES") or self.hostname).split(",")

    def _handle_signals(self, paths: JobPaths, submission: DelayedSubmission) -> None:
        handler = _SignalHandler(self, paths, submission)
        signal.signal(signal.SIGTERM, handler.checkpoint_and_exit)
        signal.signal(self._usr_sig(), handler.checkpoint_and_try_requeue)
        os.register_at_fork(after_in_child=self._leave_signals_to_the_parent)

    def _leave_signals_to_the_parent(self) -> None:
        """Keep a forked process from checkpointing, since Rota signals all of a job's processes."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(self._usr_sig(), signal.SIG_IGN)

    def _requeue(self, countdown: int) -> None:
        logger.get_logger().info(f"Requeueing {self.job_id} ({countdown} remaining timeouts)")
        sys.exit(REQUEUE_CODE)


class _SignalHandler(job_environment.SignalHandler):  # type: ignore[misc]
    """Checkpoints at the time limit's signal, and at the TERM that a preemption sends."""

    def has_timed_out(self) -> bool:
        """Return True, since Rota sends submitit's own signal for no other reason."""
        return True

    def checkpoint_and_try_requeue(self, signum: int, frame: FrameType | None = None) -> None:
        signal.signal(signal.SIGTERM, self.bypass)  # A slow checkpoint may use the job's grace.
        super().checkpoint_and_try_requeue(signum, frame)

    def checkpoint_and_exit(self, signum: int, frame: FrameType | None = None) -> None:
        signal.signal(self.env._usr_sig(), self.bypass)
        super().checkpoint_and_exit(signum, frame)


def _run_job(folder: str, *flags: str) -> None:
    """Send this process's output to the files in which submitit looks for it, and make the call."""
    os.environ["SUBMITIT_FOLDER"] = folder
    paths = RotaJobEnvironment().paths
    print(f"submitit keeps this job's output in {paths.stdout}", flush=True)
    errors = paths.stdout if "--stderr-to-stdout" in flags else paths.stderr
    for path, stream in ((paths.stdout, sys.stdout), (errors, sys.stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())
    submission.process_job(folder)


if __name__ == "__main__":
    _run_job(*sys.argv[1:])
