"""A fact or an input on one line, with amounts and times as people write them."""

from typing import Any

import msgspec

from rota_events.facts import Fact
from rota_events.inputs import Input
from rota_events.model.resources import describe
from rota_events.times import describe_duration, rfc3339

MAX_VALUE_LENGTH = 120

_AMOUNTS = {"resources", "capacity", "allocated", "max", "guaranteed"}
_MOMENTS = {"until_us", "deadline_us", "ends_us", "review_us"}
_BOOKKEEPING = {"type", "spec", "settings", "class", "key", "home", "incarnation", "batch"}


def describe_event(event: Fact | Input) -> str:
    """`allocation.made allocation=a1 job=j1 resources=(cpu 2)`. JSON has the fields left out."""
    fields = msgspec.to_builtins(event).items()
    words = [
        f"{name.removesuffix('_us')}={describe_value(name, value)}"
        for name, value in fields
        if name not in _BOOKKEEPING
    ]
    return " ".join([event.type, *words])


def describe_value(name: str, value: Any) -> str:
    if name in _AMOUNTS and isinstance(value, dict):
        return f"({describe(value)})"
    if name.endswith("_us") and isinstance(value, int) and abs(value) < 2**57:
        return rfc3339(value) if name in _MOMENTS and value > 0 else describe_duration(value)
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ",".join(value)
    bare = isinstance(value, str) and value and " " not in value
    text = str(value) if bare else msgspec.json.encode(value).decode()
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"
