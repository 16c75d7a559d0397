"""Says how one configuration differs from the one before it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import asdict

from rota_events.model.config import Config
from rota_replay.wording import describe_value

MOST_CHANGES_TOLD = 4


def describe_config_change(old: Config, new: Config) -> str:
    """Return the first few changes as words that follow "a configuration was applied"."""
    changes = _changes("", old, new)
    told = list(islice(changes, MOST_CHANGES_TOLD))
    if more := sum(1 for _ in changes):
        told.append(f"{more:,} more")
    return f": {'; '.join(told)}" if told else ", and changed nothing"


def _changes(path: str, old: msgspec.Struct, new: msgspec.Struct) -> Iterator[str]:
    before = asdict(old)
    for field, value in asdict(new).items():
        was = before[field]
        if field in ("queues", "pools"):
            yield from _changes_of_each(field.removesuffix("s"), was, value)
        elif was != value:
            name = field.removesuffix("_us")
            yield f"{path}{name} went from {_describe(field, was)} to {_describe(field, value)}"


def _changes_of_each(kind: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for name in old | new:
        if name in old and name in new:
            yield from _changes(f"{kind} {name}'s ", old[name], new[name])
        else:
            yield f"{kind} {name} was {'added' if name in new else 'dropped'}"


def _describe(field: str, value: object) -> str:
    return "none" if value in (None, {}) else describe_value(field, value)
