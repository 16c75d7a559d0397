"""The scheduler's loop, driven by hand with no bus and no clock."""

import pytest

from rota import JobSpec
from rota_events import inputs
from rota_events.model.config import Config, QueueConfig
from rota_events.protocol.messages import Heartbeat
from rota_events.times import SECOND
from rota_replay.simulator.store import Store
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.loop import RETRY_TICK_US, InputBatch, SchedulerLoop, Undecidable

PREEMPT_US = 5 * SECOND
TIMEOUT_US = 100 * SECOND
REFUSED = inputs.Cancel(jobs=["nothing"])
BREAKS = inputs.Cancel(jobs=["breaks"], user="ann")


class Driver:
    """Has one busy node, and a job that may preempt at PREEMPT_US."""

    def __init__(self):
        self.store, self.now_us, self.failures = Store(), 0, 0
        self.loop = SchedulerLoop(self.store.restore(), self.store.history)
        queue = QueueConfig(preempt_lower_priority=True, preempt_after_us=PREEMPT_US)
        config = Config(queues={"default": queue}, node_timeout_us=TIMEOUT_US)
        for each in (
            inputs.Lead(cluster="c", scheduler="s"),
            inputs.Configure(config=config, admin=True),
            inputs.Join(node="n", incarnation=1, batch=1, home="h", capacity={"cpu_milli": 1000}),
            inputs.Submit(jobs=[JobSpec(command="true")], key="low"),
            inputs.Submit(jobs=[JobSpec(command="true", priority=5)], key="urgent"),
        ):
            self.send(each)
            self.step()

    def send(self, *each):
        """Return the list that will get the replies."""
        replies = []
        self.loop.add(InputBatch(list(each), replies.extend))
        return replies

    def step(self):
        """Return whether the loop tried a decision."""
        try:
            uncommitted = self.loop.decide(self.store.head, self.now_us, self.now_us)
        except Undecidable:
            self.failures += 1
            self.loop.recover(self.store.restore())
            return True
        if uncommitted is None:
            return False
        if uncommitted.link:
            self.store.commit(uncommitted.link, uncommitted.decision.finished)
        for on_replies, replies in self.loop.committed(uncommitted).replies:
            on_replies(replies)
        return True

    def settle(self):
        assert not all(self.step() for _ in range(50)), "the loop never rests"

    def facts(self, kind):
        return [fact for each in self.store.records for fact in each.facts if fact.type == kind]


@pytest.fixture
def driver():
    return Driver()


@pytest.fixture
def fail_on(monkeypatch):
    """Make the core raise, after changing the state, on any batch with an input that matches."""
    decide = Scheduler.decide

    def patch(matches):
        def decide_then_fail(self, batch, now_us):
            decision = decide(self, batch, now_us)
            if any(map(matches, batch)):
                raise KeyError("a bug")
            return decision

        monkeypatch.setattr(Scheduler, "decide", decide_then_fail)

    return patch


def is_bad(each):
    return getattr(each, "jobs", None) == BREAKS.jobs


def test_a_deadline_waits_for_one_decision_at_most(driver):
    driver.now_us = PREEMPT_US
    for _ in range(2):
        driver.send(REFUSED)
        driver.step()
    assert len(driver.facts("input.refused")) == 2
    assert [fact.reason for fact in driver.facts("allocation.stopping")] == ["preempted"]


def test_a_deadline_is_met_though_every_message_breaks_the_core(driver, fail_on):
    fail_on(is_bad)
    driver.now_us = PREEMPT_US + 1
    for _ in range(8):
        if not driver.loop.has_backlog:
            driver.send(BREAKS)
        driver.step()
    assert len(driver.facts("allocation.stopping")) == 1


def test_a_message_with_one_bad_input_is_answered_once_and_whole(driver, fail_on):
    fail_on(is_bad)
    submissions = [inputs.Submit(jobs=[JobSpec(command="true")], key=key) for key in "abc"]
    mixed, clean = driver.send(submissions[0], BREAKS, submissions[1]), driver.send(submissions[2])
    driver.settle()
    assert [reply.jobs for reply in mixed + clean] == [["j3"], [], ["j4"], ["j5"]]
    assert "a bug" in mixed[1].error
    assert [(fact.input, fact.user) for fact in driver.facts("input.refused")] == [
        (BREAKS.type, "ann")
    ]


def test_nothing_is_acknowledged_if_even_the_reject_fails(driver, fail_on):
    fail_on(lambda each: is_bad(each) or isinstance(each, inputs.Reject))
    head, replies = driver.store.head, driver.send(BREAKS)
    driver.settle()
    assert (replies, driver.store.head) == ([], head)


def test_a_deadline_that_breaks_the_core_is_tried_again_after_a_pause(driver, fail_on):
    fail_on(lambda each: isinstance(each, inputs.Tick))
    driver.now_us, head = PREEMPT_US, driver.store.head
    driver.settle()
    assert (driver.failures, driver.store.head) == (2, head)
    assert driver.loop.until_deadline_us(driver.now_us, driver.now_us) == RETRY_TICK_US
    fail_on(lambda each: False)
    driver.now_us += RETRY_TICK_US
    driver.settle()
    assert len(driver.facts("allocation.stopping")) == 1


def test_a_record_that_cannot_be_read_back_is_never_offered_for_the_commit(driver):
    replies = driver.send(inputs.Cancel(jobs=["j1"], admin="not a boolean"))
    driver.settle()
    assert "set it aside" in replies[0].error
    assert driver.facts("allocation.stopping") == []


@pytest.mark.parametrize(
    ("options", "beats", "lost"),
    [
        ({"connected": True}, False, 1),
        ({"connected": True}, True, 0),
        ({"connected": False}, False, 0),
        ({"connected": True, "conclude": False}, False, 0),
    ],
)
def test_a_node_is_lost_only_by_a_silence_that_the_scheduler_heard(driver, options, beats, lost):
    while driver.now_us <= 2 * TIMEOUT_US:
        if beats:
            beat = Heartbeat(node="n", incarnation=1, cluster="c", beat=1, as_of=0)
            driver.loop.hear(beat, driver.now_us)
        driver.loop.check_nodes(driver.now_us, **options)
        driver.loop.pool_orders_due(driver.now_us)
        driver.settle()
        driver.now_us += driver.loop.until_wake_us(driver.now_us, driver.now_us)
    assert len(driver.facts("node.lost")) == lost
