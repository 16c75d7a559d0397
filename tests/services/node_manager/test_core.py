import pytest

from rota_events.inputs import End, Join, Progress, Report
from rota_events.model.spec import Fake, JobSpec
from rota_events.protocol.messages import Discard, Heartbeat, Stop
from rota_events.times import SECOND
from rota_services.node_manager.backends.fake import FakeBackend
from rota_services.node_manager.core import NodeManager, Resize
from tests.support.node import NODE_TIMEOUT_US, orders, start


class Machine:
    """A core over the fake back end, on a clock of seconds."""

    def __init__(self, **settings):
        self.backend = FakeBackend()
        self.now_us = 0
        self.sent, self.warnings = [], []
        self.boot(1, "", **settings)

    def boot(self, incarnation, cluster, **settings):
        node = Join(node="n", incarnation=incarnation, cluster=cluster, home="h", capacity={})
        self.core = NodeManager(node, self.backend.reports(), **settings)
        self.feed()

    def feed(self, *events):
        events = [*events, *self.backend.handle([], self.now_us)]
        while self.core:
            out = self.core.handle(events, self.now_us)
            self.sent += out.send
            self.warnings += out.warnings
            if not (events := self.backend.handle(out.commands, self.now_us)):
                break

    def run_to(self, seconds):
        end_us = round(seconds * SECOND)
        while self.now_us < end_us:
            parts = [part for part in (self.core, self.backend) if part]
            deadlines = [part.next_deadline_us() for part in parts]
            self.now_us = min([end_us, *(each for each in deadlines if each is not None)])
            self.feed()

    def of(self, kind):
        return [message for message in self.sent if isinstance(message, kind)]

    def held(self):
        return {report.allocation: report for report in self.backend.reports()}


def fake(allocation="a1", order=None, on_disconnect=None, **seconds):
    timing = Fake(**{f"{name}_us": round(value * SECOND) for name, value in seconds.items()})
    return start(allocation, JobSpec(fake=timing, on_disconnect=on_disconnect), **order or {})


@pytest.fixture
def node():
    machine = Machine()
    machine.feed(orders(acked=[1]))
    return machine


def test_it_only_joins_until_acknowledged_and_then_beats_at_once():
    node = Machine()
    node.run_to(2.5)
    assert [(type(each), each.batch) for each in node.sent] == [(Join, 1)] * 3
    node.feed(orders(acked=[1], seq=7))
    node.run_to(12.5)
    assert len(node.of(Join)) == 3
    assert [(each.cluster, each.as_of) for each in node.of(Heartbeat)] == [("c1", 7)] * 3


def test_an_end_is_kept_and_repeated_until_its_own_batch_is_acknowledged(node):
    node.feed(orders(fake(duration=0.5)))
    node.run_to(6)
    started, ended, *repeats = node.of(Progress)
    assert repeats and set(map(repr, repeats)) == {repr(ended)}
    node.feed(orders(acked=[started.batch], seq=2))
    assert node.of(Heartbeat)[-1].ended == list(node.held()) == ["a1"]
    node.feed(orders(acked=[ended.batch], seq=3))
    assert node.held() == {}


def test_late_repeated_and_misaddressed_orders_start_nothing(node):
    first = orders(fake(duration=1), seq=2)
    node.feed(first, first)
    node.run_to(1)
    node.feed(orders(acked=[node.of(Progress)[-1].batch], seq=5, epoch=2))
    node.feed(first, orders(fake(), seq=9), orders(fake(), epoch=3, incarnation=2))
    assert node.held() == {}


def test_a_busy_node_reports_a_short_job_once_and_delays_no_exit():
    node = Machine(linger_us=SECOND // 10)
    node.feed(orders(fake("a1"), acked=[1]))
    assert len(node.of(Progress)) == 1
    node.feed(orders(fake("a2", duration=0.01)))
    node.run_to(0.01)
    [report] = node.of(Progress)[1].reports
    assert report.started and report.end.how == "exited"
    node.feed(orders(fake("a3")))
    node.run_to(0.11)
    assert [each.allocation for each in node.of(Progress)[2].reports] == ["a3"]


@pytest.mark.parametrize(
    ("stop_delay", "over_at", "signals", "exit_code"),
    [(3, 3, ["TERM"], 143), (99, 10, ["TERM", "KILL"], 137)],
)
def test_a_stop_takes_its_delay_or_the_grace(node, stop_delay, over_at, signals, exit_code):
    node.feed(orders(fake(stop_delay=stop_delay)))
    node.feed(orders(Stop(allocation="a1", token=1)))
    node.run_to(over_at - 0.001)
    assert node.held()["a1"].end is None
    node.run_to(over_at)
    assert node.held()["a1"].signals == signals
    assert node.held()["a1"].end == End(how="stopped", exit_code=exit_code)


def test_what_is_stopped_before_it_starts_never_starts(node):
    node.feed(orders(fake("a1", start_delay=5)))
    node.feed(orders(Stop(allocation="a1", token=1), Stop(allocation="a2", token=4)))
    node.feed(orders(fake("a2")))
    node.run_to(9)
    assert {repr(report) for each in node.of(Progress) for report in each.reports} == {
        repr(Report(allocation="a1", token=1, end=End(how="stopped"))),
        repr(Report(allocation="a2", token=4, end=End(how="stopped"))),
    }


def test_a_slow_start_times_out(node):
    node.feed(orders(fake(order={"within_us": SECOND}, start_delay=5)))
    node.run_to(1)
    assert node.held()["a1"].end.how == "start-timeout"


def test_a_placeholder_prepares_and_its_replacement_starts_at_once(node):
    node.feed(orders(fake("a1", {"placeholder": True}, start_delay=5)))
    node.run_to(5)
    assert node.held() == {"a1": Report(allocation="a1", token=1, prepared=True)}
    node.feed(orders(fake("a2", {"replaces": "a1"}, start_delay=5)))
    assert node.held() == {"a2": Report(allocation="a2", token=1, started=True)}


def test_a_discarded_allocation_shows_until_it_is_gone_and_is_never_reported(node):
    node.feed(orders(fake(stop_delay=7)))
    node.feed(orders(Discard(allocation="a1")))
    node.sent.clear()
    node.run_to(7)
    assert [(each.running, each.stopping) for each in node.sent] == [(["a1"], ["a1"]), ([], [])]
    assert node.held() == {}


def test_a_new_core_takes_back_what_ran_and_ended_meanwhile(node):
    node.feed(orders(fake("a1", duration=2), fake("a2")))
    node.core = None
    node.run_to(3)
    node.sent.clear()
    node.boot(2, "c1")
    [join] = node.sent
    assert (join.running, join.ended) == (["a2"], ["a1"])
    node.feed(orders(incarnation=2, acked=[join.batch]))
    assert node.of(Progress)[0].reports == node.backend.reports()


def test_a_lease_runs_from_the_sending_of_the_beat_even_with_no_core(node):
    job = fake(on_disconnect="stop")
    node.feed(orders(job))
    assert node.held() == {}
    node.run_to(4)
    node.feed(orders(job, fake("a2"), beat=node.of(Heartbeat)[-1].beat))
    node.run_to(8)
    node.feed(orders(beat=node.of(Heartbeat)[-1].beat))
    node.core = None
    over_at = 5 + NODE_TIMEOUT_US / SECOND
    node.run_to(over_at - 0.001)
    assert node.held()["a1"].signals == []
    node.run_to(over_at)
    assert node.held()["a1"].end.how == "stopped"
    assert node.held()["a2"].end is None


def test_heartbeats_follow_a_lowered_timeout_at_once(node):
    node.feed(orders(fake(on_disconnect="stop"), beat=1, node_timeout_us=3 * SECOND))
    for half_seconds in range(1, 20):
        node.run_to(half_seconds / 2)
        node.feed(orders(beat=node.of(Heartbeat)[-1].beat, node_timeout_us=3 * SECOND))
    assert node.held()["a1"].signals == []


@pytest.mark.parametrize("event", [Resize({"x": 1}), orders(standing="unknown")])
def test_it_joins_again_with_a_higher_batch(node, event):
    node.feed(event)
    first, second = node.of(Join)
    assert second.batch > first.batch


def test_a_removed_node_stops_its_work_and_falls_silent(node):
    node.feed(orders(fake()))
    node.sent.clear()
    node.feed(orders(standing="removed"), orders(fake("a2"), seq=5), Resize({}))
    assert (node.held(), node.sent, node.core.next_deadline_us()) == ({}, [], None)


def test_a_refused_node_says_why_once_and_tries_slowly():
    node = Machine()
    for seconds in (10, 20):
        node.feed(orders(standing="refused", detail="the name is taken"))
        node.run_to(seconds)
    assert len(node.sent) == 3
    assert node.warnings == ["refused by the cluster: the name is taken"]


def test_another_cluster_neither_kills_nor_inherits_work(node):
    node.feed(orders(fake(duration=5), seq=100))
    node.feed(orders(Discard(allocation="a1"), cluster="c2"))
    node.run_to(4)
    assert node.held()["a1"].signals == []
    node.run_to(10)
    node.sent.clear()
    node.feed(orders(cluster="c2", standing="refused"))
    [join] = node.sent
    assert (join.cluster, join.running, join.ended) == ("c2", [], [])
    node.feed(orders(fake(), cluster="c2", acked=[join.batch]), orders(seq=101))
    assert node.held() == {"a1": Report(allocation="a1", token=1, started=True)}
