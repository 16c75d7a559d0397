"""Converts other programs' resources to Rota's names and units."""

from collections.abc import Mapping

from rota_events.errors import BadInput
from rota_events.files.units import STORED_AS, parse_amount
from rota_events.model.resources import CPU, Resources

Amounts = Mapping[str, int | float | str]

_NAMES = {"vcore": CPU, "nvidia.com/gpu": "gpu"}


def to_resources(amounts: Amounts | None) -> Resources:
    """Return the amounts as Rota stores them. Raises ValueError at one that cannot be read.

    `cpu`, `memory` and `gpu` are as in a jobs file, `vcore` is in thousandths of a core, and any
    other resource is a count, which may have a suffix as memory does.
    """
    resources = {}
    for given, amount in (amounts or {}).items():
        name = _NAMES.get(given, given)
        try:
            stored = parse_amount(name if name in STORED_AS else "memory", str(amount))[1]
        except BadInput:
            raise ValueError(f"{amount!r:.60} is not an amount of {given}") from None
        resources[STORED_AS.get(name, name)] = stored
    return resources
