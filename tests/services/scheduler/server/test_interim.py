"""Which heartbeats may be answered while a decision is under way."""

import pytest
from msgspec.structs import replace

from rota_events import inputs
from rota_events.model.config import Config
from rota_events.protocol.messages import Heartbeat
from rota_events.times import SECOND
from rota_services.scheduler.server.interim import InterimAnswers
from tests.services.scheduler.core.bench import Bench
from tests.services.scheduler.server.test_shell import join

BEAT = Heartbeat(node="n", incarnation=1, cluster="c", beat=7, as_of=1)


def after(*batch):
    bench, answers = Bench(), InterimAnswers()
    for each in (join("n"), *batch):
        answers.committed(bench.state, bench.decide(each).facts)
    return answers


def test_an_answer_renews_the_lease_and_orders_nothing():
    answers = after()
    answers.deciding_on([inputs.Progress(node="n", incarnation=1, reports=[]), join("other")])
    answer = answers.answer(BEAT)
    assert (answer.beat, answer.standing, answer.orders) == (7, "member", [])


@pytest.mark.parametrize(
    "each",
    [
        inputs.LoseNode(node="n"),
        inputs.RemoveNode(node="n", force=True),
        replace(join("n"), incarnation=2),
    ],
)
def test_no_lease_is_renewed_that_a_decision_may_end_or_has_ended(each):
    answers = after()
    answers.deciding_on([each])
    assert answers.answer(BEAT) is None
    assert after(each).answer(BEAT) is None


@pytest.mark.parametrize("fields", [{"incarnation": 2}, {"cluster": "x"}, {"as_of": 99}])
def test_a_stranger_waits(fields):
    assert after().answer(replace(BEAT, **fields)) is None


def test_a_lease_does_not_outlast_a_timeout_that_is_being_lowered():
    answers = after()
    answers.deciding_on([inputs.Configure(config=Config(node_timeout_us=SECOND))])
    assert answers.answer(BEAT).node_timeout_us == SECOND
