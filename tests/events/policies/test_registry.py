"""A new policy is one class and one entry in the registry."""

import pytest

from rota_events.errors import BadInput
from rota_events.facts import AllocationMade
from rota_events.files.config import read_config
from rota_events.inputs import Configure
from rota_events.model.config import Config
from rota_events.policies import Policy
from rota_events.policies.registry import POLICIES
from rota_replay.scenario.reader import read_scenario
from rota_replay.simulator.run import simulate
from tests.services.scheduler.core.bench import Bench

STORY = """
config: {policy: %s}
steps:
  - {at: 0, type: job.submit, name: short, duration: 1, time_limit: 1m}
  - {at: 0, type: job.submit, name: long, duration: 1, time_limit: 1h}
  - {at: 1, type: node.join, node: n1, capacity: {cpu: 1}}
"""


class LongestFirst(Policy):
    def order(self, job, state, now_us):
        return -job.spec.time_limit_us


@pytest.mark.parametrize(("policy", "order"), [("easy", ["j1", "j2"]), ("longest", ["j2", "j1"])])
def test_a_registered_policy_is_read_from_a_file_and_orders_the_queue(
    policy, order, tmp_path, monkeypatch
):
    monkeypatch.setitem(POLICIES, "longest", LongestFirst())
    (tmp_path / "story.yaml").write_text(STORY % policy)
    facts = []
    scenario = read_scenario(tmp_path / "story.yaml")
    simulate(scenario, followers=[lambda link, finished: facts.extend(link.record.facts)])
    assert [fact.job for fact in facts if isinstance(fact, AllocationMade)] == order


def test_an_unknown_policy_is_refused_in_a_file_and_by_the_scheduler(tmp_path):
    (tmp_path / "config.yaml").write_text("queues: {}\npolicy: longest\n")
    with pytest.raises(BadInput, match=r"config.yaml:2.*responsive"):
        read_config(tmp_path / "config.yaml")
    [reply] = Bench().decide(Configure(config=Config(policy="longest"))).replies
    assert "no policy is called 'longest'" in reply.error
