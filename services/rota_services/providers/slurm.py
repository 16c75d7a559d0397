"""The `slurm` provider: a machine is one Slurm job, in which `allocation` runs a node-manager."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rota_events.times import MINUTE, SECOND
from rota_services.node_manager.home import node_folder
from rota_services.providers.provider import TIME_TO_JOIN_US, Failure, Provider
from rota_services.slurm import commands
from rota_services.slurm.requests import SlurmError, literal_path, resource_options

SCRIPT = '#!/bin/sh\nexec "$@"\n'
TIME_TO_START_US = MINUTE
"""From the start of Slurm's clock to that of the node-manager's."""
AT_LIMIT = ("maxsubmit", "grpsubmit")


class SlurmProvider(Provider):
    @property
    def patience_us(self) -> int:
        return 2 * commands.PATIENCE_S * SECOND

    async def create(self, node: str) -> None:
        variables = self.node_variables(node) | {"ROTA_DIR": str(self.folder)}
        home = node_folder(self.folder, node)
        home.mkdir(0o711, parents=True, exist_ok=True)
        time_us = (self.config.lifetime_us or 0) + TIME_TO_JOIN_US + TIME_TO_START_US
        options = [
            *self.options("sbatch"),
            *resource_options(self.config.capacity, time_us),
            f"--output={literal_path(str(self.log_of(node)))}",
            f"--chdir={home}",
            "--export=ALL",
        ]
        python = self.option("python") or sys.executable
        program = [python, "-P", "-m", "rota_services.providers.allocation", str(home)]
        with _as_failure():
            await commands.sbatch(
                self.prefix + node, SCRIPT, options, arguments=program, env=variables
            )

    async def listing(self) -> set[str]:
        with _as_failure():
            listing = await commands.squeue()
        if listing.unreadable:
            raise Failure(f"{listing.unreadable} of the jobs that squeue printed cannot be read")
        names = (job.name for job in listing.jobs if not job.finished)
        nodes = (name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix))
        return set(filter(self.is_own, nodes))

    async def destroy(self, node: str) -> None:
        with _as_failure():
            await commands.scancel(self.prefix + node)


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except SlurmError as error:
        if any(words in str(error).lower() for words in AT_LIMIT):
            raise Failure(str(error), "quota") from None
        raise Failure(str(error), unsure=not error.refused) from None
