"""Remembers what queues and users have used, as an average in which old usage counts for less.

Usage that is one half-life old counts half. All of it is integer arithmetic, so that every machine
folds a log to the same numbers.
"""

from math import isqrt

from rota_events.model.resources import Resources
from rota_events.state.entities import PastUsage

_BITS = 48
_STEP_BITS = 8
_FRACTION_BITS = 24
"""Averages are stored with this many binary places, so that a short job leaves a trace."""


def _halving_steps() -> list[int]:
    """Return 2 to the power of -i/256, for i from 0 to 256, with `_BITS` binary places."""
    step = 1 << (_BITS - 1)
    for _ in range(_STEP_BITS):
        step = isqrt(step << _BITS)
    steps = [1 << _BITS]
    for _ in range(1 << _STEP_BITS):
        steps.append(steps[-1] * step >> _BITS)
    return steps


_STEPS = _halving_steps()


def _remaining(elapsed_us: int, half_life_us: int) -> int:
    """Return the weight that is left after a time, with `_BITS` binary places."""
    halvings, rest = divmod(max(elapsed_us, 0), half_life_us)
    step, part = divmod(rest << _STEP_BITS, half_life_us)
    weight = _STEPS[step] - (_STEPS[step] - _STEPS[step + 1]) * part // half_life_us
    return weight >> min(halvings, _BITS + 1)


def advanced(past: PastUsage | None, used: Resources, now_us: int, half_life_us: int) -> PastUsage:
    """Return the average as of `now_us`, given that `used` has not changed since it was stored."""
    if past is None or not half_life_us:
        return PastUsage(at_us=now_us)
    if past.at_us >= now_us:
        return past
    weight, average = _remaining(now_us - past.at_us, half_life_us), {}
    for name in sorted(past.average.keys() | used.keys()):
        level = used.get(name, 0) << _FRACTION_BITS
        if amount := level + ((past.average.get(name, 0) - level) * weight >> _BITS):
            average[name] = amount
    return PastUsage(at_us=now_us, average=average)


def average_of(
    past: PastUsage | None, used: Resources, now_us: int, half_life_us: int
) -> Resources:
    """Return the average as of `now_us` in the resources' own units, rounded up."""
    average = {}
    for name, amount in advanced(past, used, now_us, half_life_us).average.items():
        average[name] = -(-amount >> _FRACTION_BITS)
    return average
