"""Arithmetic on amounts of resources.

An amount is an integer, and its unit is in the resource's name. A missing name means zero.

A *share* is less than one GPU, and lies on one device. So the room on a node also has an entry for
each device that holds shares: `DEVICE` and its name, with the sum of those shares, negated.
"""

from collections.abc import Mapping
from typing import TypeVar

Resources = dict[str, int]
_Key = TypeVar("_Key")

CPU = "cpu_milli"
MEMORY = "memory_bytes"
GPU = "gpu_milli"
MILLI = 1000
COUNTLESS = 2**70
"""More than any room holds of anything, for where `copies` is to have no bound."""
DEVICE = "\0"
"""No job may have this character in the name of a resource."""


def add(total: dict[_Key, int], amounts: Mapping[_Key, int], times: int = 1) -> None:
    """Add `amounts` to `total` in place. Zeros are dropped, so that equal totals compare equal."""
    for name, amount in amounts.items():
        if result := total.get(name, 0) + amount * times:
            total[name] = result
        else:
            total.pop(name, None)


def plus(total: Mapping[str, int], amounts: Mapping[str, int], times: int = 1) -> Resources:
    """Return the sum of `total` and `amounts`, and change neither."""
    result = dict(total)
    add(result, amounts, times)
    return result


def scaled(amounts: Mapping[str, int], times: int) -> Resources:
    """Return the amounts, each multiplied by `times`."""
    return {name: amount * times for name, amount in amounts.items()}


def fits(need: Mapping[str, int], room: Mapping[str, int]) -> bool:
    """Return whether `room` has enough of every resource in `need`."""
    for name, amount in need.items():  # noqa: SIM110 - the hottest loop; all() is twice as slow
        if amount > room.get(name, 0):
            return False
    return True


def copies(need: Mapping[str, int], room: Mapping[str, int], at_most: int) -> int:
    """Return how many times `need` fits in `room`, up to `at_most`, device by device."""
    for name, amount in need.items():
        if amount > 0 and (times := room.get(name, 0) // amount) < at_most:
            if times <= 0:
                return 0
            at_most = times
    if at_most > 0 and (gpu := need.get(GPU)):
        whole, parts = free_gpus(room)
        if gpu >= MILLI or whole < 0:
            at_most = min(at_most, whole // gpu)
        else:
            shares = sum(part // gpu for part in (*parts, whole % MILLI) if part > 0)
            at_most = min(at_most, whole // MILLI * (MILLI // gpu) + shares)
    return at_most if at_most > 0 else 0


def is_share(need: Mapping[str, int]) -> bool:
    """Return whether `need` has part of one GPU."""
    return 0 < need.get(GPU, 0) < MILLI


def free_gpus(room: Mapping[str, int]) -> tuple[int, list[int]]:
    """Return the amount of GPU on idle devices, and the free part of each shared device."""
    parts = [MILLI + n for name, n in room.items() if n < 0 and name[:1] == DEVICE]
    return room.get(GPU, 0) - sum(parts), parts


def describe(amounts: Mapping[str, int]) -> str:
    """Return the amounts as people write them, such as `cpu 2, memory 4Gi`."""
    return ", ".join(describe_amount(name, amounts[name]) for name in sorted(amounts)) or "nothing"


def describe_amount(name: str, amount: int) -> str:
    """Return one amount as people write it, such as `memory 4Gi`."""
    if name in (CPU, GPU):
        return f"{name.removesuffix('_milli')} {amount / MILLI:.10g}"
    if name == MEMORY:
        for power, suffix in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
            if abs(amount) >= 1 << power:
                return f"memory {round(amount / (1 << power), 2):g}{suffix}"
        return f"memory {amount}"
    return f"{name} {amount}"


WHOLE = 1 << 48


def dominant(amounts: Resources, capacity: Resources) -> int:
    """Return the largest share that `amounts` take of any resource, where `WHOLE` is all of it."""
    largest = 0
    for name, amount in amounts.items():
        if name in capacity and (share := amount * WHOLE // capacity[name]) > largest:
            largest = share
    return largest
