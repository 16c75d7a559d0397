"""Failed searches for victims spare those like them, and keep no other job from preempting."""

import pytest

from rota_events import facts, inputs
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, MEMORY
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import SECOND
from rota_services.scheduler.core.preemption import failed_searches
from tests.services.scheduler.core.bench import Bench

GIB = 1 << 30


@pytest.fixture(autouse=True)
def low_bound(monkeypatch):
    monkeypatch.setattr(failed_searches, "FAILURES_BEFORE_SKIPPING", 1)


def owed(cores, **settings):
    return QueueConfig(guaranteed={CPU: 1000 * cores}, preempt_after_us=0, **settings)


def job(queue, cores, gib=1, **spec):
    needs = {CPU: 1000 * cores, MEMORY: gib * GIB}
    return JobSpec(queue=queue, resources=needs, fake=Fake(), **spec)


def preemptors(queues, running, waiting):
    """Return the queues that preempt on a full node of 8 cores and 16 GiB."""
    bench, capacity = Bench(), {CPU: 8000, MEMORY: 16 * GIB}
    join = inputs.Join(node="n", home="n", incarnation=1, batch=1, capacity=capacity, test=True)
    bench.decide(inputs.Configure(config=Config(queues=queues), test=True), join)
    bench.decide(inputs.Submit(jobs=running, key="running", test=True))
    bench.now_us += SECOND
    decided = bench.decide(inputs.Submit(jobs=waiting, key="waiting", test=True)).facts
    stops = (each for each in decided if isinstance(each, facts.AllocationStopping))
    return {bench.state.jobs[each.for_].queue for each in stops}


@pytest.mark.parametrize(
    ("larger", "smaller"),
    [
        (job("a", 3), job("b", 2)),
        (job("a", 2, gib=10), job("b", 2)),
        (job("a", 1, count=3), job("b", 1, count=2)),
    ],
)
def test_a_smaller_job_preempts_after_a_larger_one_has_failed(larger, smaller):
    running = [job("default", 6, gib=8, preemptible=False), job("default", 2, gib=2)]
    assert preemptors({"a": owed(4), "b": owed(4)}, running, [larger, smaller]) == {"b"}


def test_a_job_takes_from_its_sibling_what_a_job_outside_their_parent_could_not():
    queues = {"a": owed(2), "p": owed(8), "p.x": QueueConfig(), "p.y": owed(2)}
    running = [job("default", 1), job("p.x", 7)]
    assert preemptors(queues, running, [job("a", 2), job("p.y", 2)]) == {"p.y"}


def test_a_job_takes_by_priority_what_a_guarantee_could_not():
    queues = {"a": owed(2), "b": owed(9, preempt_lower_priority=True)}
    running = [job("default", 1), job("b", 7)]
    assert preemptors(queues, running, [job("a", 2), job("b", 2, priority=1)]) == {"b"}


def test_a_job_that_its_own_limit_holds_back_stands_for_no_other():
    queues = {"a": owed(4, max_running=1), "b": owed(4)}
    running = [job("a", 1, preemptible=False), job("b", 2), job("default", 5)]
    assert preemptors(queues, running, [job("a", 2), job("b", 2)]) == {"b"}
