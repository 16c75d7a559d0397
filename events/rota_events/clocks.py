"""The machine's clocks, in microseconds. They are for shells: a core is told the time."""

from time import monotonic_ns, time_ns


def wall_us() -> int:
    """Since the Unix epoch. It may be set forward or back."""
    return time_ns() // 1000


def steady_us() -> int:
    """For spans within one process."""
    return monotonic_ns() // 1000
