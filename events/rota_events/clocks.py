"""The machine's clocks, in microseconds. They are for shells: a core is told the time."""

import time

_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def wall_us() -> int:
    """Since the Unix epoch. It may be set forward or back."""
    return time.time_ns() // 1000


def steady_us() -> int:
    """For spans within one process."""
    return time.monotonic_ns() // 1000


def uptime_us() -> int:
    """For leases, which must run on while the machine sleeps. On Linux, `steady_us` does not."""
    return time.clock_gettime_ns(_SINCE_BOOT) // 1000
