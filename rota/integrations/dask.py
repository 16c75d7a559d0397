"""`RotaCluster`, a cluster of dask-jobqueue whose workers are jobs."""

import logging
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask.config
from dask_jobqueue.core import Job, JobQueueCluster
from distributed.deploy.spec import ProcessInterface

from rota.client import Client
from rota.client.specs import check_single, job_spec
from rota_events.errors import BadInput, Unreachable
from rota_events.model.output_paths import as_pattern
from rota_events.model.validation import check_jobs

log = logging.getLogger("rota")

DEFAULTS: dict[str, object] = {
    "name": "dask-worker",
    "death-timeout": 60,
    "worker-command": "distributed.cli.dask_worker",
    "worker-extra-args": [],
    "shebang": "#!/usr/bin/env bash",
    "job-script-prologue": [],
    "job-options": {},
    # dask-jobqueue looks each of these up, and has no default of its own.
    **dict.fromkeys(["cores", "memory", "processes", "python", "interface", "queue", "walltime"]),
    **dict.fromkeys(["local-directory", "shared-temp-directory", "log-directory"]),
    **dict.fromkeys(["extra", "env-extra", "job-extra"]),
}
dask.config.update_defaults({"jobqueue": {"rota": DEFAULTS}})


class RotaJob(Job):  # type: ignore[misc]
    """One job that runs Dask workers. `RotaCluster` describes its arguments."""

    config_name = "rota"

    def __init__(
        self,
        scheduler: str | None = None,
        name: str | None = None,
        queue: str | None = None,
        walltime: object = None,
        job_options: Mapping[str, object] | None = None,
        dir: Path | str | None = None,
        url: str | None = None,
        **common: Any,
    ) -> None:
        super().__init__(scheduler=scheduler, name=name, **common)
        if self.job_extra_directives or self.job_directives_skip:
            raise BadInput("a job of Rota's has no directives: give `job_options` in their place")
        own = self._configured("job-options", job_options)
        check_single(own, "a RotaCluster")
        options = {
            "name": self.job_name,
            "cpu": self.worker_cores,
            "memory": self.worker_memory,
            "queue": self._configured("queue", queue),
            "time_limit": self._configured("walltime", walltime),
        }
        if self.log_directory is not None:
            folder = as_pattern(os.path.abspath(self.log_directory))
            options["output"] = os.path.join(folder, "{name}-{job}-{attempt}.log")
        self.job_header = ""
        shell = shlex.split(self.shebang.removeprefix("#!"))
        self._spec = job_spec([*shell, "-c", self.job_script()], **options | dict(own))
        check_jobs([self._spec])
        self._place = (dir, url)
        self._key = ""

    def _configured(self, setting: str, given: object) -> Any:
        default = dask.config.get(f"jobqueue.{self.config_name}.{setting}", DEFAULTS[setting])
        return default if given is None else given

    async def start(self) -> None:
        """Submit the job. If no scheduler is running, it is queued once one is."""
        async with Client(*self._place) as client:
            self._key = self._key or os.urandom(12).hex()
            made = await client.submit(self._spec, key=self._key)
        for note in made.notes:
            log.warning("rota: %s", note)
        self.job_id = made.jobs[0] if made.jobs else None
        await ProcessInterface.start(self)

    async def close(self) -> None:
        """Cancel the job by its key, which works even while no scheduler is running."""
        reply = None
        if key := self._key:
            try:
                async with Client(*self._place) as client:
                    reply = await client.withdraw(key)
            except Unreachable as error:
                log.warning("rota: %s. Later, run: rota cancel --key %s", error, key)
        await ProcessInterface.close(self)
        # Dask gives up a worker that stays away, as one does that was preempted and is waiting
        # for room. It still wants that worker, so have it submit another.
        cluster = self._cluster() if reply and reply.jobs else None
        if cluster is not None and self.name in cluster.worker_spec:
            cluster.loop.add_callback(cluster._correct_state)


class RotaCluster(JobQueueCluster):  # type: ignore[misc]
    """A Dask cluster whose workers run as jobs. Size it with `scale` or `adapt`.

    It takes the arguments of every dask-jobqueue cluster, such as `cores`, `memory` and
    `processes`, and also these:

    - `queue` and `walltime`, the queue and the time limit of each job.
    - `job_options`, any other words of `rota.job_spec`, such as `{"gpu": 1}`. Its `cpu` and
      `memory` change what a job asks for, and not what its workers are told.
    - `dir` and `url`, which name the cluster as for `rota.connect`.

    Defaults come from Dask's configuration, under `jobqueue.rota`.
    """

    job_cls = RotaJob
