"""Builds the options that ask Slurm for resources, and tells its refusals from passing errors."""

from collections.abc import Mapping

from rota_events.errors import RotaError
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI
from rota_events.times import MINUTE

MEBIBYTE = 1 << 20

TRANSIENT_ERRORS = (
    "unable to contact",
    "timed out",
    "zero bytes",
    "communication",
    "connection",
    "temporarily",
    "try again",
    "standby mode",
    "authentication",
    "munge",
    "unexpected m",  # "message received", "missing socket error"
    "maxsubmit",
    "grpsubmit",
    "partition not available",
)


class SlurmError(RotaError):
    """A command failed. Even so, it may have had its effect, or have it later."""

    def __init__(self, message: str, *, exited: bool = True) -> None:
        super().__init__(message)
        self.refused = exited and not any(words in message.lower() for words in TRANSIENT_ERRORS)
        """Whether Slurm said no, and would say so again."""


def whole(amount: int, unit: int) -> int:
    """Return the amount in whole units, rounded up, since Slurm has no fractions."""
    return -(-amount // unit)


def resource_options(resources: Mapping[str, int], time_us: int | None = None) -> list[str]:
    """Return the options of `sbatch` for one task on one node.

    Whatever is not asked for is left to the site's defaults.
    """
    cores = max(1, whole(resources.get(CPU, 0), MILLI))
    options = ["--nodes=1", "--ntasks=1", f"--cpus-per-task={cores}"]
    if memory_bytes := resources.get(MEMORY):
        options.append(f"--mem={whole(memory_bytes, MEBIBYTE)}M")
    if gpus := resources.get(GPU):
        options.append(f"--gres=gpu:{whole(gpus, MILLI)}")
    if time_us is not None:
        options.append(f"--time={max(1, whole(time_us, MINUTE))}")
    return options


def literal_path(path: str) -> str:
    """Escape a path for `--output`, which expands `%j` unless the path holds a backslash."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")
