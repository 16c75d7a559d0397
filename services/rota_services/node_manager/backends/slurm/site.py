"""Describes what a Slurm cluster could hold, and gives the options that ask it for a job."""

import re
from collections.abc import Sequence

from rota_events.errors import BadInput
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources, add, describe, fits
from rota_events.model.spec import Value
from rota_events.protocol.messages import Start
from rota_events.times import SECOND, describe_duration
from rota_services.slurm.requests import MEBIBYTE, resource_options

SINFO_OPTIONS = ("--Node", "--all", "--Format=NodeList:|,Partition:|,CPUs:|,Memory:|,Time:|,Gres:|")
# Each would give other than one job, at once, in this Slurm, of this user.
UNUSABLE_OPTIONS = ("array", "clusters", "test-only", "uid", "wait", "wrap")

_ROW = re.compile(r"([^|]+)\|([^|*]+)(\*?)\|(\d+)\+?\|(\d+)\+?\|([^|]*)\|([^|]*)\|")
_GPUS = re.compile(r"\bgpu:(?:[^:,(]+:){0,2}(\d+)(?=$|[,(])")
_TIME = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")


class SlurmNodeType(Value, frozen=True):
    """One size of Slurm node, and the longest that its partition lets a job run."""

    resources: Resources
    most_time_us: int | None = None


class SlurmSite(Value, frozen=True, kw_only=True):
    """The Slurm nodes that Rota may use. `view` is as in a `PollRequest`."""

    view: str
    kinds: list[SlurmNodeType]
    total: Resources

    def objection(self, order: Start) -> str:
        """Return why Slurm could never run the job as it was asked for, or ""."""
        spec = order.spec
        if spec.count > 1:
            return "Slurm would not start a gang's members together"
        if spec.when_disconnected == "stop":
            return "a job in Slurm cannot be stopped when the node-manager is cut off"
        if order.resources.get(GPU, 0) % MILLI:
            return "Slurm gives a job whole GPUs, and not a share of one"
        if not self._types_that_fit(order):
            sizes = "; ".join(dict.fromkeys(describe(kind.resources) for kind in self.kinds))
            return f"no Slurm node could hold {describe(_counted(order))}: they have {sizes:.300}"
        most_us = self._most_time_us(order)
        if most_us is not None and (spec.time_limit_us or 0) > most_us:
            return f"its time limit is over Slurm's, which is {describe_duration(most_us)}"
        return ""

    def options(self, order: Start) -> list[str]:
        """Return the options of `sbatch` that ask for the job's resources and time.

        Rota enforces the time limit itself. Slurm's limit is for its backfill, and is a last
        resort.
        """
        time_us = order.spec.time_limit_us
        if time_us is not None:
            time_us += order.spec.grace_us
            time_us = min(time_us, self._most_time_us(order) or time_us)
        return resource_options(order.resources, time_us)

    def _types_that_fit(self, order: Start) -> list[SlurmNodeType]:
        return [kind for kind in self.kinds if fits(_counted(order), kind.resources)]

    def _most_time_us(self, order: Start) -> int | None:
        limits = [kind.most_time_us for kind in self._types_that_fit(order)]
        return None if None in limits else max(filter(None, limits), default=None)


def _counted(order: Start) -> Resources:
    """Return the resources that Slurm counts. Rota counts any others."""
    return {name: order.resources[name] for name in (CPU, MEMORY, GPU) if name in order.resources}


def partitions_in(site_options: Sequence[str]) -> list[str]:
    """Return the partitions that these `sbatch` options name. A bad option raises BadInput."""
    partitions: list[str] = []
    for option in site_options:
        if not (found := re.fullmatch(r"--([a-z][a-z-]*)(?:=([^\0]*))?", option)):
            raise BadInput(f"an argument for sbatch is written --NAME=VALUE, not {option!r}")
        # sbatch takes any beginning of a name.
        if any(name.startswith(found[1]) for name in UNUSABLE_OPTIONS):
            raise BadInput(f"Rota could not follow a job submitted with --{found[1]}")
        if "partition".startswith(found[1]):
            partitions = (found[2] or "").split(",")
    return partitions


def parse_site(view: str, sinfo: str, partitions: Sequence[str]) -> SlurmSite:
    """Read `sinfo`'s output for these partitions or, if there are none, for the default one.

    Nodes that are down count, since they may come back.
    """
    nodes: dict[str, Resources] = {}
    kinds: list[SlurmNodeType] = []
    for line in sinfo.splitlines():
        if not (row := _ROW.fullmatch(line.strip())):
            continue
        node, partition, default, cpus, mebibytes, time, gres = row.groups()
        if partition in partitions if partitions else default:
            gpus = sum(map(int, _GPUS.findall(gres)))
            has = {CPU: int(cpus) * MILLI, MEMORY: int(mebibytes) * MEBIBYTE, GPU: gpus * MILLI}
            nodes[node] = {name: amount for name, amount in has.items() if amount}
            if (kind := SlurmNodeType(nodes[node], _parse_time_us(time))) not in kinds:
                kinds.append(kind)
    if not nodes:
        where = f"the partition {','.join(partitions)}" if partitions else "a default partition"
        raise BadInput(f"sinfo shows no node in {where}: give --sbatch-arg=--partition=NAME")
    total: Resources = {}
    for resources in nodes.values():
        add(total, resources)
    return SlurmSite(view=view, kinds=kinds, total=total)


def _parse_time_us(text: str) -> int | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * SECOND
