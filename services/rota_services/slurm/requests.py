"""Builds the options that ask Slurm for resources, and tells its refusals from passing errors."""

import re
from collections.abc import Mapping, Sequence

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
    "partition in down state",
    "required node not available",
    "nodes are busy",
    "ports are in use",
    "currently not available",
    "not available now",
    "not usable now",
    "maintenance reservation",
    "presently disabled",
    "submissions disabled",
    "retry later",
    "unable to connect",
    "message send",
    "message receive",
    "message length",
    "length message",
    "header lengths",
    "send entire message",
    "i/o error writing",
    "can't find an address",
    "configuration source",
)
"""Words of Slurm's errors (`slurm_errno.c`) after which the same request may well succeed."""

JOB_ERRORS = re.compile(
    r"node configuration is not|memory spec|memory required|time limit|\bgres\b|\btres\b"
    r"|more processors|more tasks than|(cpu|task) count spec",
    re.IGNORECASE,
)
"""Words of the refusals that are due to what the job asked for, and not to the site's settings."""

_CLASHES = {"--mem=": "--mem-per-", "--cpus-per-task=": "--cpus-per-g"}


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


def without_clashes(options: Sequence[str]) -> list[str]:
    """Drop each option that `sbatch` would refuse beside a later one that sets the same amount."""
    kept: list[str] = []
    for option in options:
        for winner, loser in _CLASHES.items():
            if option.startswith(winner):
                kept = [each for each in kept if not each.startswith(loser)]
        kept.append(option)
    return kept


def literal_path(path: str) -> str:
    """Escape a path for `--output`, which expands `%j` unless the path holds a backslash."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")
