"""Short tasks are sent ahead, take over the room of those that exit, and are recalled."""

import pytest
from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import CPU, GPU
from rota_events.model.spec import ArraySpec, JobSpec
from rota_events.protocol.messages import Discard, Heartbeat, Recall, Start, Stop
from rota_events.state.entities import SHORT_RUN_US
from rota_events.times import SECOND
from rota_services.scheduler.core import Liveness
from rota_services.scheduler.core.placement.ahead import RUNS_TO_PROVE_SHORT
from rota_services.scheduler.diagnosis.job_causes import under_way
from tests.services.scheduler.core.bench import Bench

EXITED, STOPPED = inputs.End(how="exited", exit_code=0), inputs.End(how="stopped")
JOIN = inputs.Join(node="n", incarnation=1, home="h", capacity={CPU: 1000}, takes_ahead=True)


class Array(Bench):
    """An array on one slot, of which enough tasks have run to prove it short."""

    def __init__(self, join=JOIN, run_us=1000, config=None, size=100, **spec):
        super().__init__()
        spec = JobSpec(**{"command": "true", "array": ArraySpec(ranges=[(1, size, 1)])} | spec)
        self.decide(join, inputs.Configure(config=config or Config()))
        self.decide(inputs.Submit(jobs=[spec], key="k"))
        for _ in range(RUNS_TO_PROVE_SHORT):
            assert not self.sent
            self.report(news(self.running, started=True))
            self.now_us += run_us
            self.last = self.report(news(self.running, started=True, end=EXITED))

    @property
    def running(self):
        [allocation] = self.state.on_node("n").allocations
        return allocation

    @property
    def sent(self):
        return [sent.allocation for _, sent in self.state.sent_to("n")]

    def decide(self, *batch):
        self.now_us += 1
        return super().decide(*batch, twins=[self.restored()])

    def report(self, *reports):
        return self.decide(inputs.Progress(node="n", incarnation=1, batch=7, reports=list(reports)))

    def hand_over(self):
        """Return the reports of an exit, and of the start that followed it."""
        old, new = self.running, self.sent[0]
        exited = news(old, started=True, end=EXITED, successor=new)
        return exited, news(new, started=True, predecessor=old)

    def give_back(self):
        return self.report(*(news(each, end=STOPPED) for each in self.sent))


def news(allocation, **fields):
    return inputs.Report(allocation=allocation, token=1, **fields)


def of_type(kind, decision):
    found = decision.facts if issubclass(kind, facts.Fact) else decision.orders["n"].orders
    return [each for each in found if type(each) is kind]


def submit(**spec):
    return inputs.Submit(jobs=[JobSpec(command="true", **spec)], key="other")


@pytest.mark.parametrize("together", [False, True])
def test_no_stop_or_recall_comes_with_the_receipt_for_an_end(together):
    """The node would have forgotten the allocation, and report on it again."""
    array = Array()
    cancel, (exited, _) = inputs.Cancel(jobs=["j1"]), array.hand_over()
    brief = news(exited.successor, started=True, predecessor=exited.allocation, end=EXITED)
    reports = [exited, brief, news(array.sent[1], end=STOPPED)]
    if not together:
        array.decide(cancel)
    progress = inputs.Progress(node="n", incarnation=1, batch=7, reports=reports)
    decision = array.decide(*[cancel] * together, progress)
    assert decision.orders["n"].acked == [7]
    assert {each.allocation for each in decision.orders["n"].orders} == set(array.sent * together)


def test_a_task_is_charged_only_from_the_exit_that_makes_room_for_it():
    array = Array()
    assert [each.ahead for each in of_type(Start, array.last)] == [False, True, True, True, True]
    assert {each.attempt for each in of_type(Start, array.last)} == {1}
    assert array.state.on_node("n").used == {CPU: 1000}
    [cause] = under_way(array.state, array.state.jobs["j1.34"])
    assert (cause.kind, cause.text) == ("sent-ahead", "it was sent ahead to n")
    decision = array.report(*array.hand_over())
    [made] = of_type(facts.AllocationMade, decision)
    assert (made.allocation, made.predecessor, made.adopted) == ("a34", "a33", False)
    assert array.state.jobs["j1.34"].state == "running"
    assert array.sent == ["a35", "a36", "a37", "a38"]


@pytest.mark.parametrize(
    "given",
    [
        {"run_us": SHORT_RUN_US},
        {"join": replace(JOIN, takes_ahead=False)},
        {"join": replace(JOIN, lifetime_us=59 * SECOND)},
        {"join": replace(JOIN, capacity={GPU: 1000}, gpus=["0"]), "resources": {GPU: 1000}},
        {"join": replace(JOIN, labels={"containers": "podman"}), "image": "alpine"},
        {"config": Config(queues={"default": QueueConfig(max_running=5)})},
        {"throttle": 5},
        {"on_disconnect": "stop"},
    ],
    ids=lambda given: list(given)[-1],
)
def test_what_is_never_sent_ahead(given):
    assert not Array(**given).sent


@pytest.mark.parametrize(
    ("reason", "request_"),
    [
        ("cancelled", inputs.Cancel(jobs=["j1"])),
        ("held", inputs.Hold(jobs=["j1"])),
        ("changed", inputs.Reprioritize(jobs=["j1"], priority=3)),
        ("changed", inputs.Update(jobs=["j1"], retries=2)),
        ("node", inputs.DrainNode(node="n")),
        ("node", inputs.RemoveNode(node="n")),
        ("node", inputs.LoseNode(node="n")),
        ("config", inputs.Configure(config=Config(policy="fifo"))),
        ("contested", submit(priority=1)),
        ("room", replace(JOIN, node="m", capacity={CPU: 100_000})),
    ],
)
def test_what_has_not_started_comes_back(reason, request_):
    array = Array()
    sent, decision = array.sent, array.decide(request_)
    assert [each.reason for each in of_type(facts.JobRecalled, decision)] == [reason] * 4
    assert sorted(each.allocation for each in decision.orders["n"].orders[:4]) == sent == array.sent
    returned = of_type(facts.JobUnlocked, array.give_back())
    assert [(each.reason, each.spends) for each in returned] == [("returned", "")] * 4
    task, its_array = array.state.jobs.get("j1.34"), array.state.jobs["j1"]
    if reason == "cancelled":
        assert its_array.tasks.cancelled == [34, 35, 36, 37]
    else:
        assert (task.spec, task.priority) == (its_array.spec, its_array.priority)
        assert (task.held, task.nodes) == (reason == "held", ["m"] if reason == "room" else [])


def test_a_job_that_could_not_use_the_room_recalls_nothing():
    array = Array()
    assert not of_type(facts.JobRecalled, array.decide(submit(labels={"disk": "fast"})))


@pytest.mark.parametrize(
    "request_",
    [inputs.Reprioritize(jobs=["j1.90"], priority=1), submit(priority=1, after=["j1.90"])],
    ids=["raised", "inherited"],
)
def test_a_task_that_outranks_its_array_gets_the_next_slot(request_):
    array = Array()
    recalled = of_type(facts.JobRecalled, array.decide(request_))
    assert [(each.reason, each.for_) for each in recalled] == [("contested", "j1.90")] * 4
    array.give_back()
    decision = array.report(news(array.running, started=True, end=EXITED))
    assert of_type(facts.AllocationMade, decision)[0].job == "j1.90"


def test_a_job_for_a_pools_node_is_not_kept_from_the_max_that_an_array_fills():
    pool = PoolConfig(provider="local", capacity={CPU: 1000}, labels={"disk": "fast"})
    array = Array(
        config=Config(queues={"default": QueueConfig(max={CPU: 1000})}, pools={"p": pool})
    )
    decision = array.decide(submit(priority=1, labels={"disk": "fast"}))
    assert [each.for_ for each in of_type(facts.JobRecalled, decision)] == ["j2"] * 4


def test_a_later_job_of_the_same_class_lets_the_last_tasks_stay_ahead():
    array = Array(size=35)
    assert not of_type(facts.JobRecalled, array.decide(submit()))
    assert len(array.sent) == 2


@pytest.mark.parametrize(
    ("kind", "fate"), [(inputs.Hold, "held"), (inputs.Cancel, "cancelled without running")]
)
def test_the_user_is_told_of_tasks_that_may_yet_start(kind, fate):
    [reply] = Array().decide(kind(jobs=["j1"])).replies
    assert reply.notes == [
        f"4 of j1's tasks were sent ahead to their nodes, and are {fate} unless they have started"
    ]
    [reply] = Array().decide(kind(jobs=["j1.34"])).replies
    assert reply.notes == [f"j1.34 was sent ahead to n, and is {fate} unless it has started"]


def test_nothing_more_is_sent_once_each_exit_would_make_another_task_ready():
    array = Array()
    array.decide(submit(array=ArraySpec(ranges=[(90, 100, 1)]), after_each=["j1"]))
    assert not of_type(facts.JobSent, array.report(*array.hand_over()))


def test_an_update_reaches_an_array_whose_last_tasks_are_ahead():
    array = Array(size=35)
    [reply] = array.decide(inputs.Update(jobs=["j1"], resources={CPU: 500})).replies
    assert reply.notes[0].startswith("2 of j1's tasks were sent ahead")
    array.give_back()
    assert array.state.jobs["j1.35"].resources == {CPU: 500}


@pytest.mark.parametrize(
    ("request_", "adopted", "stopped"),
    [
        (inputs.Cancel(jobs=["j1.34"]), False, True),
        (inputs.Hold(jobs=["j1"]), False, False),
        (inputs.DrainNode(node="n"), True, False),
        (inputs.RemoveNode(node="n"), True, True),
        (submit(priority=1), False, False),
    ],
)
def test_a_task_that_starts_before_its_recall_is_charged(request_, adopted, stopped):
    array = Array()
    reports = array.hand_over()
    array.decide(request_)
    decision = array.report(*reports)
    [made] = of_type(facts.AllocationMade, decision)
    assert (made.job, made.adopted, bool(of_type(Stop, decision))) == ("j1.34", adopted, stopped)


def test_a_report_that_overtakes_its_predecessors_is_taken_when_it_is_repeated():
    array = Array()
    exited, started = array.hand_over()
    early = array.report(started)
    assert (early.facts, early.orders) == ([], {})
    array.report(exited)
    assert array.report(started).orders["n"].acked == [7]
    assert array.state.jobs["j1.34"].state == "running"


@pytest.mark.parametrize(("on_disconnect", "kept"), [("wait", 4), ("replace", 0)])
def test_tasks_on_a_silent_node_follow_their_on_disconnect(on_disconnect, kept):
    array = Array(on_disconnect=on_disconnect)
    array.decide(inputs.LoseNode(node="n"))
    assert len(array.sent) == kept
    beat = Heartbeat(node="n", incarnation=1, cluster="c", beat=1, as_of=0, running=["a34"])
    orders, _ = Liveness().heard(array.state, beat, 0)
    assert [type(each) for each in orders.orders] == ([Recall] * 4 if kept else [Discard])
    assert array.state.jobs["j1.34"].attempt == (0 if kept else 1)


def test_a_heartbeat_brings_the_tasks_that_the_node_lacks():
    array = Array()
    running = [array.running, *array.sent[:3]]
    beat = Heartbeat(node="n", incarnation=1, cluster="c", beat=1, as_of=0, running=running)
    [order] = Liveness().heard(array.state, beat, 0)[0].orders
    assert order == of_type(Start, array.last)[-1]
