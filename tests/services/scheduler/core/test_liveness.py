"""What is concluded from heartbeats, and from their absence."""

import pytest

from rota_events import inputs
from rota_events.model.spec import Fake, JobSpec
from rota_events.protocol.messages import Heartbeat
from rota_events.times import SECOND
from rota_services.scheduler.core import Liveness
from tests.services.scheduler.core.bench import Bench
from tests.services.scheduler.core.moves import told


@pytest.fixture
def bench():
    bench = Bench()
    bench.decide(
        inputs.Join(node="n", home="h", incarnation=1, capacity={"cpu_milli": 1000}, test=True),
        inputs.Submit(jobs=[JobSpec(fake=Fake(), retries=1)], key="k", test=True),
    )
    return bench


def hear(bench, **fields):
    beat = Heartbeat(node="n", incarnation=1, cluster="c", beat=1, **fields)
    answer, concluded = Liveness().heard(bench.state, beat, 0)
    return [type(order).__name__ for order in answer.orders], [each.type for each in concluded]


def first_loss(liveness, state, seconds):
    return next((at for at in seconds if liveness.tick(state, at * SECOND)), None)


def test_a_node_is_lost_after_the_whole_timeout(bench):
    assert first_loss(Liveness(), bench.state, range(100)) == 30


def test_a_scheduler_that_was_paused_has_not_listened(bench):
    assert first_loss(Liveness(), bench.state, [*range(29), *range(60, 100)]) == 90


def test_a_scheduler_that_was_cut_off_has_not_listened(bench):
    liveness = Liveness()
    assert first_loss(liveness, bench.state, range(29)) is None
    liveness.deaf()
    assert first_loss(liveness, bench.state, range(29, 100)) == 59


def test_lost_orders_are_sent_again(bench):
    assert hear(bench, as_of=0) == (["Start"], [])
    assert hear(bench, as_of=0, ended=["a1"]) == ([], [])
    bench.decide(inputs.Cancel(jobs=["j1"]))
    assert hear(bench, as_of=0, running=["a1"]) == (["Stop"], [])
    assert hear(bench, as_of=0, running=["a1"], stopping=["a1"]) == ([], [])


def test_only_a_look_begun_after_the_start_finds_it_missing(bench):
    bench.decide(told(bench.state, bench.state.allocations["a1"], started=True))
    assert hear(bench, as_of=bench.state.seq - 1) == ([], [])
    assert hear(bench, as_of=bench.state.seq) == ([], ["node.observe"])


def test_a_lost_node_returns_only_with_a_fresh_inventory_free_of_old_attempts(bench):
    before = bench.state.seq
    bench.decide(inputs.LoseNode(node="n"))
    assert hear(bench, as_of=before) == ([], [])
    assert hear(bench, as_of=bench.state.seq, running=["a1"]) == (["Discard"], [])
    assert hear(bench, as_of=bench.state.seq) == ([], ["node.return"])


def test_a_priority_is_told_again_while_a_job_waits_outside(bench):
    allocation = bench.state.allocations["a1"]
    bench.decide(told(bench.state, allocation, dispatched="7"))
    bench.decide(inputs.Reprioritize(jobs=["j1"], priority=5))
    for known, orders in (({}, ["Renice"]), ({"a1": 0}, ["Renice"]), ({"a1": 5}, [])):
        assert hear(bench, as_of=0, running=["a1"], priorities=known) == (orders, [])
    bench.decide(told(bench.state, allocation, dispatched="7", started=True))
    assert hear(bench, as_of=0, running=["a1"]) == ([], [])
