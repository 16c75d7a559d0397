"""The pytest plugin, as a user's own test run meets it."""

import subprocess
import sys
import tomllib

import pytest

from tests.support.paths import REPOSITORY

pytest_plugins = ["pytester"]


@pytest.fixture
def run(pytester, monkeypatch):
    """Loads what the entry point names, whether or not this checkout's is installed."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    (plugin,) = project["entry-points"]["pytest11"].values()
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda: pytester.runpytest_subprocess("-p", plugin, "--strict-markers")


def test_what_is_wrong_fails_the_test_and_is_named(pytester, run):
    pytester.makefile(".yaml", story="- {at: 0, type: expect, facts: job.locked}")
    pytester.makefile(".jsonl", empty="")
    pytester.makepyfile(f"""
        from rota.pytest_plugin import assert_clean

        def test_incident():
            assert_clean({str(REPOSITORY / "examples/incidents/node-removal.jsonl")!r})

        def test_empty():
            assert_clean("empty.jsonl")

        def test_refused(rota_simulator):
            rota_simulator.submit("a", queue="nowhere")

        def test_unmet(rota_simulator):
            rota_simulator.play("story.yaml")
    """)
    result = run()
    result.assert_outcomes(failed=4)
    result.stdout.fnmatch_lines(
        [
            "*drain-before-remove at 12*",
            "*12: node.removed node=n1",
            "*queue 'nowhere' does not exist*",
            "*expected job.locked*",
        ]
    )


def test_loading_it_loads_nothing_else_of_rota():
    code = "import sys, rota.pytest_plugin; print(*sorted(m for m in sys.modules if 'rota' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("rota")] == [
        "rota",
        "rota.pytest_plugin",
        "rota.pytest_plugin.fixtures",
    ]


def test_the_marker_adds_rules_to_the_fixtures_check(pytester, run):
    pytester.makepyfile(f"""
        import pytest
        from rota_replay.check import rule

        @rule("no-nodes", "node.joined")
        def no_nodes(fact, books):
            '''A node joins.'''
            return f"{{fact.node}} joined.", []

        def crowd(cluster):
            cluster.join("n1", cpu=3)
            cluster.submit("a", array="1-3", duration=1)

        def test_unmarked(rota_simulator):
            crowd(rota_simulator)

        @pytest.mark.rota_rules({str(REPOSITORY / "examples/rules.py")!r})
        def test_file(rota_simulator):
            crowd(rota_simulator)

        @pytest.mark.rota_rules(no_nodes)
        def test_function(rota_simulator):
            crowd(rota_simulator)
    """)
    result = run()
    result.assert_outcomes(passed=3, errors=2)
    result.stdout.fnmatch_lines(
        ["*teardown of test_file*", "*two-to-a-node at *", "*of test_function*", "*n1 joined.*"]
    )
