"""Changing the resources and limits of waiting jobs."""

import pytest

from rota_events import facts, inputs
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_events.times import HOUR
from tests.services.scheduler.core.bench import Bench


def submit(bench, name, cpu=1, user="ann", **fields):
    spec = JobSpec(name=name, resources={CPU: cpu * 1000}, fake=Fake(), **fields)
    bench.decide(inputs.Submit(jobs=[spec], key=name, user=user, test=True))


def update(bench, *jobs, user="ann", **fields):
    request = inputs.Update(jobs=list(jobs), user=user, admin=user == "root", **fields)
    return bench.decide(request, twins=[bench.refolded(), bench.restored()])


@pytest.fixture
def bench():
    """Two of three cores run `busy` for up to an hour, and `wide` waits for all three."""
    bench = Bench()
    queues = {"default": QueueConfig(max_time_limit_us=9 * HOUR), "other": QueueConfig()}
    bench.decide(inputs.Configure(config=Config(queues=queues)))
    capacity = {CPU: 3000, MEMORY: 1 << 30}
    bench.decide(inputs.Join(node="n1", incarnation=1, home="h", capacity=capacity, test=True))
    submit(bench, "busy", 2, time_limit_us=HOUR)
    submit(bench, "wide", 3, time_limit_us=HOUR)
    return bench


def test_a_job_that_now_fits_gives_up_its_promise_and_starts_with_what_it_was_given(bench):
    assert bench.state.jobs["j2"].reservation.start_by_us
    decision = update(bench, "wide", resources={CPU: 1000, MEMORY: 1 << 20}, retries=4)
    unreserved, *rest = decision.facts
    assert unreserved == facts.JobUnreserved(job="j2", reason="it was updated")
    assert [each.type for each in rest] == ["job.updated", "job.locked", "allocation.made"]
    [start] = decision.orders["n1"].orders
    assert start.resources == start.spec.resources == {CPU: 1000, MEMORY: 1 << 20}
    assert (start.spec.retries, start.spec.time_limit_us) == (4, HOUR)


def test_more_retries_leave_the_promise_and_no_change_logs_nothing(bench):
    promised = bench.state.jobs["j2"].reservation
    assert [each.type for each in update(bench, "wide", retries=1).facts] == ["job.updated"]
    assert bench.state.jobs["j2"].reservation == promised
    assert update(bench, "wide", retries=1).facts == []


def test_a_shorter_time_limit_lets_a_job_backfill(bench):
    submit(bench, "small", time_limit_us=2 * HOUR)
    assert not bench.state.jobs["j3"].locked
    update(bench, "small", time_limit_us=HOUR // 2)
    assert bench.state.jobs["j3"].locked


def test_of_an_array_only_the_tasks_that_wait_are_changed(bench):
    submit(bench, "sweep", time_limit_us=1000, array=ArraySpec(ranges=[(0, 4, 1)]))
    update(bench, "sweep[3]", resources={GPU: 1000})
    [reply] = update(bench, "sweep", resources={MEMORY: 5 << 20}).replies
    assert reply.notes == ["1 of j3's tasks are under way, and not changed"]
    asked = {
        job.id: set(job.resources)
        for job in bench.state.jobs.values()
        if job.seen == bench.state.jobs["j3"].seen
    }
    assert asked == {"j3": {CPU, MEMORY}, "j3.0": {CPU}, "j3.3": {CPU, GPU, MEMORY}}
    update(bench, "j3.3", resources={GPU: 0})
    assert set(bench.state.jobs["j3.3"].resources) == {CPU, MEMORY}


def test_an_update_that_no_node_could_meet_says_so(bench):
    [note] = update(bench, "wide", user="root", resources={CPU: 64_000}).replies[0].notes
    assert note.startswith("j2 is queued, but cannot start")


@pytest.mark.parametrize(
    ("jobs", "fields", "reason"),
    [
        (["busy"], {"retries": 1}, "j1 is under way"),
        (["wide"], {}, "changes nothing"),
        (["wide"], {"resources": {CPU: 0}}, "must ask for some resource"),
        (["wide"], {"time_limit_us": 0}, "must be above zero"),
        (
            ["free", "wide"],
            {"time_limit_us": 10 * HOUR},
            "above the 9h that queue 'default' allows",
        ),
        (["free", "wide"], {"retries": 1, "user": "bob"}, "j2 belongs to ann"),
        (["gone"], {"retries": 1}, "j4 has already finished: cancelled; `rota retry`"),
    ],
)
def test_a_refused_update_changes_no_job(bench, jobs, fields, reason):
    submit(bench, "free", 3, user=fields.get("user", "ann"), queue="other")
    submit(bench, "gone", 3)
    bench.decide(inputs.Cancel(jobs=["gone"]))
    [refusal] = update(bench, *jobs, **fields).facts
    assert reason in refusal.reason
