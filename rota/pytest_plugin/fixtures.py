"""The plugin's fixtures, and `assert_clean`.

Every pytest run on the machine loads this module, so it imports Rota only when a test asks.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rota.pytest_plugin.live import Cluster
    from rota.pytest_plugin.simulated import SimulatedCluster
    from rota_events.facts import Entry
    from rota_replay.check import Rule

MOST_VIOLATIONS_SHOWN = 5


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rota_up(*options): the options of rota_cluster's `rota up`")
    config.addinivalue_line(
        "markers", "rota_rules(*rules): more rules, or files of rules, for Rota's fixtures to check"
    )


def assert_clean(
    log: "str | Path | Iterable[Entry]", rules: "Iterable[Rule | str | Path]" = ()
) -> "list[Entry]":
    """Assert that a log has facts, reads without a warning and breaks no rule.

    `log` is the path of a SQLite log or an export, or the entries themselves. `rules` are your own
    rules, or files of them. Returns the entries as a list. Raises `AssertionError` with the first
    few violations and their facts.
    """
    __tracebackhide__ = True
    from rota_events.log.source import read_entries
    from rota_replay.check import Rule, check, load_rules
    from rota_replay.wording import describe_event

    problems: list[str] = []
    entries = list(read_entries(log, problems.append) if isinstance(log, str | Path) else log)
    if not entries:
        problems.append("the log is empty")
    own = [[each] if isinstance(each, Rule) else load_rules([Path(each)]) for each in rules]
    findings = check(entries, [rule for each in own for rule in each])
    problems += findings.warnings
    violations = findings.violations
    facts = {entry.seq: entry.fact for entry in entries} if violations else {}
    for each in violations[:MOST_VIOLATIONS_SHOWN]:
        problems.append(f"{each.rule} at {each.seq}: {each.message}")
        shown = (seq for seq in (*each.related, each.seq) if seq in facts)
        problems += (f"  {seq}: {describe_event(facts[seq])}" for seq in shown)
    if problems:
        raise AssertionError("\n".join(problems))
    return entries


def _marked_rules(request: pytest.FixtureRequest) -> "list[Rule | str | Path]":
    return [each for marker in request.node.iter_markers("rota_rules") for each in marker.args]


@pytest.fixture
def rota_simulator(request: pytest.FixtureRequest) -> "Iterator[SimulatedCluster]":
    """Give the test an empty `SimulatedCluster`, and check its log afterwards."""
    from rota.pytest_plugin.simulated import SimulatedCluster

    cluster = SimulatedCluster()
    yield cluster
    assert_clean(cluster.entries(), _marked_rules(request))
    cluster.judge()


@pytest.fixture
def rota_cluster(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[Cluster]":
    """Give the test a running `Cluster` of its own, which runs real jobs.

    It is started as `rota up --cpu 2`, or with the options of the test's `rota_up` marker. After
    the test it is stopped, and its log is checked. The test is skipped if nats-server is not
    installed.
    """
    from rota.pytest_plugin.live import Cluster

    marker = request.node.get_closest_marker("rota_up")
    options = map(str, marker.args) if marker else ("--cpu", "2")
    folder = tmp_path_factory.mktemp("rota") / "cluster"
    with Cluster(folder, _marked_rules(request)).up(*options) as cluster:
        yield cluster
