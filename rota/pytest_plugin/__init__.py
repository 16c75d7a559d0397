"""Rota's pytest plugin: a simulated cluster, a live one, and an assertion that a log is clean.

fixtures.py   the two fixtures and `assert_clean`, which are all that pytest loads at its start
simulated.py  `SimulatedCluster`, the real scheduler on a virtual clock
live.py       `Cluster`, a real `rota up` for one test
"""

from rota.pytest_plugin.fixtures import (
    MOST_VIOLATIONS_SHOWN,
    assert_clean,
    pytest_configure,
    rota_cluster,
    rota_simulator,
)

__all__ = [
    "MOST_VIOLATIONS_SHOWN",
    "assert_clean",
    "pytest_configure",
    "rota_cluster",
    "rota_simulator",
]
