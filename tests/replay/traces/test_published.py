"""The production scheduler on KTH-SP2, against the published figures."""

from functools import cache

import pytest

from rota_events.model.config import Config
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.run import simulate
from rota_replay.traces.reading import as_scenario, read_workload
from tests.support.paths import SHARED

KTH = SHARED / "data/swf/KTH-SP2-1996.swf.gz"

pytestmark = [
    pytest.mark.skipif(not KTH.exists(), reason="the public traces are not in ../shared"),
    pytest.mark.timeout(600),
    pytest.mark.slow,
]


@cache
def figures_under(policy):
    steps = as_scenario(read_workload(KTH, skip_unlimited=True)).steps
    outcome = simulate(Scenario(steps=steps, config=Config(policy=policy)), keep_records=False)
    figures = outcome.metrics.figures()
    assert (figures.started, outcome.violations) == (28_481, [])
    return figures


@pytest.mark.parametrize(("policy", "published"), [("easy", 92.58), ("shortest-backfill", 69.41)])
def test_the_published_slowdown_is_reproduced(policy, published):
    assert figures_under(policy).mean_bounded_slowdown == pytest.approx(published, rel=0.01)


def test_responsive_halves_the_slowdown_without_starving_anybody():
    responsive = figures_under("responsive")
    assert responsive.mean_bounded_slowdown <= 0.52 * figures_under("easy").mean_bounded_slowdown
    assert responsive.max_wait <= 1.25 * figures_under("easy").max_wait
