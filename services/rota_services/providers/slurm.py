"""The `slurm` provider, where a machine is one Slurm job in which `allocation` runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rota_events.times import MINUTE, SECOND
from rota_services.node_manager.folder import node_folder
from rota_services.providers.provider import TIME_TO_JOIN_US, Provider, ProviderError
from rota_services.slurm import commands
from rota_services.slurm.requests import SlurmError, literal_path, resource_options

SCRIPT = '#!/bin/sh\nexec "$@"\n'
TIME_TO_START_US = MINUTE
"""The time allowed between Slurm's starting the job and the node-manager's start."""
AT_LIMIT = ("maxsubmit", "grpsubmit")


class SlurmProvider(Provider):
    @property
    def patience_us(self) -> int:
        return 2 * commands.PATIENCE_S * SECOND

    async def create(self, node: str) -> None:
        variables = self.node_variables(node) | {"ROTA_DIR": str(self.folder)}
        folder = node_folder(self.folder, node)
        folder.mkdir(0o711, parents=True, exist_ok=True)
        time_us = (self.config.lifetime_us or 0) + TIME_TO_JOIN_US + TIME_TO_START_US
        options = [
            *self.options("sbatch"),
            *resource_options(self.config.capacity, time_us),
            f"--output={literal_path(str(self.log_of(node)))}",
            f"--chdir={folder}",
            "--export=ALL",
        ]
        python = self.option("python") or sys.executable
        program = [python, "-P", "-m", "rota_services.providers.allocation", str(folder)]
        with _as_provider_error():
            await commands.sbatch(
                self.prefix + node, SCRIPT, options, arguments=program, env=variables
            )

    async def listing(self) -> set[str]:
        with _as_provider_error():
            listing = await commands.squeue()
        if listing.unreadable:
            raise ProviderError(
                f"{listing.unreadable} of the jobs that squeue printed cannot be read"
            )
        names = (job.name for job in listing.jobs if not job.finished)
        nodes = (name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix))
        return set(filter(self.is_own, nodes))

    async def destroy(self, node: str) -> None:
        with _as_provider_error():
            await commands.scancel(self.prefix + node)


@contextmanager
def _as_provider_error() -> Iterator[None]:
    try:
        yield
    except SlurmError as error:
        if any(words in str(error).lower() for words in AT_LIMIT):
            raise ProviderError(str(error), "quota") from None
        raise ProviderError(str(error), unsure=not error.refused) from None
