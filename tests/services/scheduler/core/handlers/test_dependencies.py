"""Dependencies between many jobs cost their sum, and mean what they would if each were listed."""

import sys
from random import Random

import msgspec
import pytest

from rota import JobSpec
from rota_events import facts, inputs
from rota_events.model.spec import ArraySpec
from rota_events.protocol.views import view_job
from rota_replay.transform.redact import Redactor
from rota_services.scheduler.core.handlers import dependencies
from rota_services.scheduler.diagnosis.job_causes import unreadiness
from tests.services.scheduler.core.bench import Bench


def named(name, times=1, **fields):
    return [JobSpec(command="true", name=name, **fields)] * times


def with_node(cores):
    bench = Bench()
    capacity = {"cpu_milli": 1000 * cores}
    bench.decide(inputs.Join(node="n", incarnation=1, batch=1, home="h", capacity=capacity))
    return bench


def exits(allocations, exit_code=0):
    end = inputs.End(how="exited", exit_code=exit_code)
    reports = [
        inputs.Report(allocation=each.id, token=each.token, started=True, end=end)
        for each in allocations
    ]
    return inputs.Progress(node="n", incarnation=1, reports=reports)


def calls_in(work):
    """Return how many functions the work calls, which unlike its time is the same in every run."""
    calls = 0

    def count(frame, event, arg):
        nonlocal calls
        calls += event in ("call", "c_call")

    earlier = sys.getprofile()
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(earlier)
    return calls


@pytest.mark.parametrize("exit_code", [0, 1])
def test_stages_of_many_jobs_cost_their_sum(exit_code):
    def cost(size):
        bench = with_node(size)
        stages = named("a", size) + named("b", size, after=["a"]) + named("c", size, after=["b"])
        sizes = []

        def run():
            bench.decide(inputs.Submit(jobs=stages, key="k"))
            views = [view_job(bench.state, job) for job in bench.state.jobs.values()]
            stored = (bench.state.snapshot, bench.entries, views)
            sizes.extend(len(msgspec.json.encode(each)) for each in stored)
            while bench.state.jobs:
                bench.decide(exits(bench.state.allocations.values(), exit_code))

        calls = calls_in(run)
        outcomes = {job.outcome for job in bench.history.jobs.values() if job.name == "c"}
        assert outcomes == {"cancelled" if exit_code else "succeeded"}
        assert bench.state.snapshot.groups == {}
        return calls, *sizes

    assert all(large < 5 * small for small, large in zip(cost(50), cost(200), strict=True))


def test_a_job_after_its_namesake_costs_the_same_however_many_there_are():
    bench = Bench()
    bench.decide(inputs.Submit(jobs=named("x"), key="first"))

    def submit(key):
        bench.decide(inputs.Submit(jobs=named("x", after=["x"]), key=str(key)))

    calls = [calls_in(lambda key=key: submit(key)) for key in range(200)]
    assert calls[-1] == calls[10]
    assert list(bench.state.jobs["j201"].after) == ["j200"]


def test_each_job_still_knows_its_dependencies():
    bench = with_node(1)
    bench.decide(inputs.Submit(jobs=named("a", 13) + named("b", 2, after=["a"]), key="k"))
    bench.decide(exits(bench.state.allocations.values()))
    state = bench.restored()
    (cause,) = unreadiness(state, state.jobs["j15"])
    assert cause.jobs == [f"j{number}" for number in range(2, 14)]
    assert view_job(state, state.jobs["j15"]).reason.endswith("j10, j11 and 2 more")
    formed = next(each.fact for each in bench.entries if type(each.fact) is facts.GroupFormed)
    redactor = Redactor()
    assert formed in [redactor.redact(each.fact) for each in bench.entries]


def random_history(seed):
    random, bench = Random(seed), with_node(3)
    jobs = []
    for stage in range(4):
        for _ in range(random.randint(2, 6)):
            after = [f"s{each}" for each in range(stage) if random.random() < 0.6]
            array = ArraySpec(ranges=[(0, 2, 1)]) if random.random() < 0.2 else None
            jobs += named(f"s{stage}", after=after, array=array)
    random.shuffle(jobs)
    bench.decide(inputs.Submit(jobs=jobs, key="k"))
    while bench.state.jobs:
        job = random.choice(list(bench.state.jobs.values()))
        if random.random() < 0.04:
            each = inputs.Cancel(jobs=[job.id])
        elif job.tasks and job.tasks.pending:
            each = inputs.Reprioritize(jobs=[f"{job.id}.{job.tasks.pending[0][0]}"], priority=1)
        else:
            each = exits([random.choice(list(bench.state.allocations.values()))])
        bench.decide(each, twins=[bench.restored()])
    assert bench.state.snapshot.groups == bench.state.dependencies.groups_of == {}
    return [each.fact for each in bench.entries]


def test_groups_change_no_outcome_and_no_order(monkeypatch):
    def apart_from_lists(history):
        lists = (facts.GroupFormed, facts.JobDeferred)
        return [
            (each.type, getattr(each, "job", ""), getattr(each, "cause", ""))
            for each in history
            if not isinstance(each, lists)
        ]

    grouped = [random_history(seed) for seed in range(15)]
    assert sum(type(fact) is facts.GroupFormed for each in grouped for fact in each) > 15
    monkeypatch.setattr(dependencies, "MOST_LISTED_PARENTS", 1000)
    for seed, history in enumerate(grouped):
        assert apart_from_lists(random_history(seed)) == apart_from_lists(history), seed
