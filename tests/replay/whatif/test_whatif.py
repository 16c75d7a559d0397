"""Only the change shows, and what was assumed is said."""

import pytest

from rota_events.errors import BadInput
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU
from rota_replay.whatif import ClusterChange, NewNode, what_if
from tests.replay.transform.extract.test_extract import TYPO, busy_day
from tests.support.logs import assert_clean
from tests.support.scenarios import play
from tests.support.simulated_logs import record, replayer_of

STORY = """
config: {queues: {q: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: long, queue: q, duration: 100}
  - {at: 10, type: job.submit, name: urgent, queue: q, duration: 20, priority: 5}
"""


@pytest.fixture
def ask(tmp_path):
    def ask(scenario, **change):
        log, seen = tmp_path / f"{len(list(tmp_path.iterdir()))}.db", []
        with replayer_of(record(scenario, log)) as replayer:
            follow = [lambda link, finished: seen.extend(link.record.entries())]
            comparison = what_if(replayer, ClusterChange(**change), follow)
        assert_clean(seen)
        return comparison

    return ask


def assumed(comparison):
    return "\n".join(each.text for each in comparison.assumptions)


@pytest.mark.parametrize("seed", range(4))
def test_with_no_change_both_runs_are_the_recorded_one(ask, seed):
    comparison = ask(busy_day(seed))
    assert comparison.total.before == comparison.total.after
    assert not comparison.gains and not comparison.losses
    recorded = play(busy_day(seed)).metrics.figures()
    assert comparison.total.before.mean_wait == pytest.approx(recorded.mean_wait)
    shares = sum(pair.before.utilization for pair in comparison.queues.values())
    assert shares == pytest.approx(recorded.utilization)


def test_preemption_has_a_winner_and_a_loser(ask):
    eager = QueueConfig(preempt_lower_priority=True, preempt_after_us=0)
    comparison = ask(STORY, config=Config(queues={"q": eager}))
    q = comparison.queues["q"]
    assert (q.before.mean_wait, q.after.mean_wait) == (45, 0)
    assert (q.before.preemptions, q.after.preemptions) == (0, 1)
    assert [(s.job, s.wait_before, s.wait_after) for s in comparison.gains] == [("j2", 90, 0)]
    assert [(s.name, s.end_before, s.end_after) for s in comparison.losses] == [("long", 100, 130)]
    assert not comparison.assumptions


def test_nodes_come_and_go(ask):
    for node in (NewNode(like="n1"), NewNode("extra", {CPU: 1000})):
        assert ask(STORY, add_nodes=[node]).total.after.max_wait == 0
    without = ask(STORY, remove_nodes=["n1"])
    assert without.total.after.started == 0
    assert [each.wait_after for each in without.losses] == [None, None]
    with pytest.raises(BadInput, match="no node 'n2'"):
        ask(STORY, remove_nodes=["n2"])
    with pytest.raises(BadInput, match="already a node"):
        ask(STORY, add_nodes=[NewNode("n1", {CPU: 1000})])


def test_assumptions_are_stated(ask):
    more = """
  - {at: 200, type: job.submit, name: endless, queue: q}
  - {at: 700, type: job.submit, name: behind, queue: q}
"""
    comparison = ask(STORY + more, config=Config())
    assert "a job that never finished takes as long as it ran" in assumed(comparison)
    assert "a job that never ran takes the median run" in assumed(comparison)
    assert "queue q is not in the new configuration" in assumed(comparison)
    assert comparison.makespan_after == 700 + 20


def test_a_job_that_the_new_configuration_refuses_is_a_loser(ask):
    comparison = ask(STORY, config=Config(queues={"q": QueueConfig(max_priority=1)}))
    assert "the changed run refuses a job: priority 5 is above" in assumed(comparison)
    assert [each.name for each in comparison.losses] == ["urgent"]


def test_a_bad_command_is_given_no_run_time(ask):
    comparison = ask(TYPO)
    assert (comparison.total.before.jobs, comparison.total.before.started) == (3, 1)
    assert assumed(comparison) == "a job whose command could not be started fails again"
