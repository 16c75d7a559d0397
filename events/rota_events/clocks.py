"""The machine's clocks, in microseconds. Only shells read them, since a core is told the time."""

import os
import time
from pathlib import Path

_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def wall_us() -> int:
    """Return the time since the Unix epoch. It may be set forward or back."""
    return time.time_ns() // 1000


def steady_us() -> int:
    """Return a time that never goes back, for measuring durations within one process."""
    return time.monotonic_ns() // 1000


def uptime_us() -> int:
    """Return the time since boot, for leases, which must run on while the machine sleeps.

    On Linux, `steady_us` stops during sleep.
    """
    return time.clock_gettime_ns(_SINCE_BOOT) // 1000


def boot_id() -> str:
    """Return an id that processes share only if their `uptime_us` counts from the same boot."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return os.urandom(16).hex()
