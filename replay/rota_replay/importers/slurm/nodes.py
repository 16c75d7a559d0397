"""Reads Slurm's lists of hosts, and the nodes that slurm.conf defines."""

import re
from collections.abc import Iterable
from itertools import product
from math import prod
from typing import NamedTuple

from rota_events.errors import BadInput
from rota_events.log.formats import LogInput
from rota_replay.importers.lines import Line, text_lines

MAX_HOSTS = 100_000

_SETTING = re.compile(r'(\w+)=("[^"]*"|\S*)')
_SHARES_CPUS = re.compile(r"(?i)(?:OverSubscribe|Shared)=(?:FORCE(?!:1\b)|YES)|PreemptMode=\S*GANG")


class SlurmConf(NamedTuple):
    """Each node's CPUs and line. With `oversubscribed`, several jobs may be given one CPU."""

    nodes: dict[str, tuple[int, Line]]
    oversubscribed: bool


def hosts(text: str) -> list[str]:
    """Return the names in a list such as `n[01-03,7],gpu1`. Raises ValueError if it is too long."""
    names: list[str] = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", "" if text == "(null)" else text):
        parts = re.split(r"\[([^\]]*)\]", pattern)
        choices = [numbers(part) if odd % 2 else [part] for odd, part in enumerate(parts)]
        if len(names) + prod(map(len, choices)) > MAX_HOSTS:
            raise ValueError(f"a list has at most {MAX_HOSTS:,} hosts")
        names += map("".join, product(*choices))
    return names


def numbers(text: str) -> list[str]:
    """Return the numbers in `01-03,7` or `0-8:2`, each as wide as the first of its range."""
    found: list[str] = []
    for part in text.split(","):
        bounds, _, step = part.partition(":")
        first, _, last = bounds.partition("-")
        span = range(int(first), min(int(last or first), 2**62) + 1, int(step or 1))
        if len(found) + len(span) > MAX_HOSTS:
            raise ValueError(f"a list has at most {MAX_HOSTS:,} hosts")
        found += (str(number).zfill(len(first)) for number in span)
    return found


def read_conf(files: Iterable[LogInput]) -> SlurmConf:
    """Return the nodes that the files define. A file that they include must be given too."""
    nodes: dict[str, tuple[int, Line]] = {}
    defaults: dict[str, str] = {}
    oversubscribed, text = False, ""
    for line in (line for file in files for line in text_lines(file)):
        text += line.text.partition("#")[0]
        if text.endswith("\\"):
            text = text[:-1] + " "
            continue
        settings = {key.lower(): value.strip('"') for key, value in _SETTING.findall(text)}
        oversubscribed |= bool(_SHARES_CPUS.search(text))
        names, text = settings.pop("nodename", ""), ""
        if names.upper() == "DEFAULT":
            defaults |= settings
        elif names:
            try:
                nodes |= dict.fromkeys(hosts(names), (_cpus(defaults | settings), line))
            except ValueError as error:
                raise BadInput(f"{line.file}:{line.number}: {error}") from None
    return SlurmConf(nodes, oversubscribed)


def _cpus(settings: dict[str, str]) -> int:
    if given := settings.get("cpus", settings.get("procs")):
        return int(given)
    sockets = ("sockets",) if "sockets" in settings else ("boards", "socketsperboard")
    return prod(int(settings.get(e, 1)) for e in (*sockets, "corespersocket", "threadspercore"))
