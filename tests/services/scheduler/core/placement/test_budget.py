"""One instant starts a bounded number of jobs, and the rest follow in order a second later."""

from collections import Counter

import pytest

from rota_events import facts
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import HOUR, SECOND
from rota_replay.explore.campaign import Case
from rota_replay.explore.run import run_and_check
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from rota_services.scheduler.core.placement import budget
from tests.support.scenarios import entries, play

PREEMPTING = {"default": QueueConfig(preempt_after_us=0, preempt_lower_priority=True)}


@pytest.fixture(autouse=True)
def low_bound(monkeypatch):
    monkeypatch.setattr(budget, "MOST_STARTS", 20)


def jobs(how_many, **spec):
    job = JobSpec(resources={CPU: 1}, fake=Fake(duration_us=HOUR, stop_delay_us=9 * SECOND), **spec)
    return submission(*[job] * how_many)


def played(*timed, joins_at=0, patience_us=HOUR):
    steps = [Step(at_us=joins_at * SECOND, action=NodeJoins(node="n", capacity={CPU: 50}))]
    steps += [Step(at_us=at * SECOND, action=action) for at, action in timed]
    scenario = Scenario(steps=steps, config=Config(queues=PREEMPTING, patience_us=patience_us))
    assert run_and_check(scenario).rejection is None
    return [each for each in entries(play(scenario)) if each.at_us < HOUR]


def test_starts_go_on_in_order_with_no_further_input():
    made = [each for each in played((0, jobs(50))) if type(each.fact) is facts.AllocationMade]
    assert [each.fact.job for each in made] == [f"j{number}" for number in range(1, 51)]
    assert Counter(each.at_us for each in made) == {0: 20, SECOND: 20, 2 * SECOND: 10}


def test_a_backlog_that_is_past_patience_is_bounded_too():
    found = played((0, jobs(50)), joins_at=9, patience_us=SECOND)
    made = Counter(e.at_us // SECOND for e in found if type(e.fact) is facts.AllocationMade)
    assert made == {9: 20, 10: 20, 11: 10}


def test_a_gang_is_not_split():
    found = played((0, jobs(1, count=30)), (0, jobs(1)))
    locked = {each.fact.job: each.at_us for each in found if type(each.fact) is facts.JobLocked}
    assert locked == {"j1": 0, "j2": SECOND}


def test_a_claim_counts_as_twenty_starts():
    found = played((0, jobs(50)), (5, jobs(3, priority=1)))
    claims = Counter(each.at_us // SECOND for each in found if getattr(each.fact, "kept", False))
    assert claims == {5: 1, 6: 1, 7: 1}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(1, 7), 16, 80])
def test_the_judges_pass_random_runs_that_keep_reaching_the_bound(seed, monkeypatch):
    monkeypatch.setattr(budget, "MOST_STARTS", 2)
    assert run_and_check(Case(seed).scenario(None)).rejection is None
