"""One instant starts a bounded number of jobs, and the rest follow in order a second later."""

from collections import Counter
from functools import partial

import pytest

from rota_events import facts, inputs
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import CPU, GPU
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import HOUR, SECOND
from rota_replay.explore.campaign import Case
from rota_replay.explore.run import run_and_check
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from rota_services.scheduler.core.placement import budget
from rota_services.scheduler.diagnosis.all_causes import causes_of
from tests.services.scheduler.core import moves
from tests.services.scheduler.core.bench import Bench
from tests.support.scenarios import entries, play

PREEMPTING = {"default": QueueConfig(preempt_after_us=0, preempt_lower_priority=True)}


@pytest.fixture(autouse=True)
def low_bound(monkeypatch):
    monkeypatch.setattr(budget, "MOST_STARTS", 20)


def jobs(how_many, **spec):
    job = JobSpec(resources={CPU: 1}, fake=Fake(duration_us=HOUR, stop_delay_us=9 * SECOND), **spec)
    return submission(*[job] * how_many)


def played(*timed, joins_at=0, patience_us=HOUR, capacity=None):
    join = NodeJoins(node="n", capacity=capacity or {CPU: 50})
    steps = [Step(at_us=joins_at * SECOND, action=join)]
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


def test_a_claim_counts_as_forty_starts(monkeypatch):
    monkeypatch.setattr(budget, "MOST_STARTS", 80)
    found = played((0, jobs(50)), (5, jobs(5, priority=1)))
    claims = Counter(each.at_us // SECOND for each in found if getattr(each.fact, "kept", False))
    assert claims == {5: 2, 6: 2, 7: 1}


def test_a_start_on_a_node_with_gpus_counts_as_four_though_the_job_wants_none():
    found = played((0, jobs(12)), capacity={CPU: 50, GPU: 1000})
    made = Counter(e.at_us // SECOND for e in found if type(e.fact) is facts.AllocationMade)
    assert made == {0: 5, 1: 5, 2: 2}


def test_a_pool_keeps_the_idle_nodes_that_placing_has_not_come_to():
    bench, capacity = Bench(), {CPU: 10}
    pool = PoolConfig(provider="simulated", capacity=capacity, max_nodes=3, idle_timeout_us=0)
    submit = inputs.Submit(jobs=jobs(60).jobs, key="k", test=True)
    bench.decide(inputs.Configure(config=Config(pools={"p": pool}), test=True), submit)
    while len(bench.state.reserved) < 30:
        bench.now_us += SECOND
        bench.decide(inputs.Tick())
    join = partial(inputs.Join, incarnation=1, capacity=capacity, test=True)
    bench.decide(*(join(node=name, home=name) for name in bench.state.nodes))
    bench.now_us, end = HOUR, inputs.End(how="exited", exit_code=0)
    bench.decide(
        *(
            moves.told(bench.state, e, started=True, end=end)
            for e in bench.state.allocations.values()
        )
    )
    assert (len(bench.state.allocations), len(bench.state.nodes)) == (20, 3)
    assert [each.kind for each in causes_of(bench.state, bench.state.jobs["j51"])] == ["burst"]
    assert bench.scheduler.next_deadline_us() == HOUR + SECOND


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(1, 7), 16, 80])
def test_the_judges_pass_random_runs_that_keep_reaching_the_bound(seed, monkeypatch):
    monkeypatch.setattr(budget, "MOST_STARTS", 2)
    assert run_and_check(Case(seed).scenario(None)).rejection is None
