"""Throttles, conditions and counterparts: what may run, what is refused, and what it costs."""

from collections import Counter
from random import Random

import msgspec
import pytest

from rota_events import facts, inputs
from rota_events.model.spec import ArraySpec, Ended, Signal
from rota_services.scheduler.diagnosis import causes_of
from tests.services.scheduler.core.handlers.test_dependencies import (
    calls_in,
    exits,
    named,
    with_node,
)


def tasks(last, step=1, first=0):
    return ArraySpec(ranges=[(first, last, step)])


def submit(bench, jobs):
    return bench.decide(inputs.Submit(jobs=jobs, key=str(len(bench.entries)))).replies[0]


def run_to_the_end(bench, exit_code=0):
    while bench.state.allocations:
        bench.decide(exits(bench.state.allocations.values(), exit_code))


@pytest.mark.parametrize("seed", range(40))
def test_arrays_run_exactly_the_tasks_that_they_may(seed):
    """Whenever they are submitted, and whatever happens to single tasks meanwhile."""
    rng, size = Random(seed), 6
    bench, follows, throttles, cancelled = with_node(100), {}, {}, set()

    def outcome(name, index):
        task = bench.history.finished(f"{name}[{index}]")
        return task.outcome if task else ""

    def check():
        for name, parents in follows.items():
            running = {
                job.index
                for job in bench.state.jobs.values()
                if job.locked and job.name.startswith(name)
            }
            held = {
                job.index
                for job in bench.state.jobs.values()
                if job.held and job.name.startswith(name)
            }
            free = {
                index
                for index in range(size)
                if not outcome(name, index)
                and all(outcome(p, index) == "succeeded" for p in parents)
            }
            assert running <= free
            if name not in cancelled:
                assert len(running) == min(throttles[name] or size, len(free - (held - running)))
        for job in bench.state.jobs.values():
            if job.deferred and not job.held and not job.cancelling:
                assert causes_of(bench.state, job)[0].kind == job.deferred

    def decide(request):
        bench.decide(request, twins=[bench.restored()])
        check()

    for step in range(40):
        name = rng.choice("abcd")
        task = [f"{name}[{rng.randrange(size)}]"]
        if name not in follows:
            follows[name] = rng.sample(sorted(follows), min(len(follows), rng.randint(1, 2)))
            throttles[name] = rng.choice([None, 1, 2])
            jobs = named(
                name, array=tasks(size - 1), after_each=follows[name], throttle=throttles[name]
            )
            decide(inputs.Submit(jobs=jobs, key=name))
        elif rng.random() < 0.02 and step > 10:
            cancelled.add(name)
            decide(inputs.Cancel(jobs=[name]))
        elif rng.random() < 0.3:
            decide(rng.choice([inputs.Hold, inputs.Hold, inputs.Resume, inputs.Cancel])(jobs=task))
        elif running := list(bench.state.allocations.values()):
            decide(exits([rng.choice(running)], int(rng.random() < 0.2)))
    decide(inputs.Resume(all=True))
    run_to_the_end(bench)
    assert bench.state.jobs == {} and bench.state.dependencies.followers == {}
    assert bench.state.snapshot == bench.refolded().snapshot


def cost_of(jobs, cores, exit_code):
    bench = with_node(cores)
    calls = calls_in(lambda: (submit(bench, jobs), run_to_the_end(bench, exit_code)))
    assert bench.state.jobs == {} and bench.state.snapshot.groups == {}
    outcomes = Counter(job.outcome for job in bench.history.jobs.values() if job.name == "b")
    return (calls, len(msgspec.json.encode(bench.entries))), outcomes


@pytest.mark.parametrize("exit_code", [0, 1])
def test_groups_that_wait_for_different_ends_cost_their_sum(exit_code):
    def cost(size):
        jobs = named("a", size) + named("b", size, after_any=["a"])
        jobs += named("c", size, after_failed=["a"]) + named("d", size, after=["a"])
        costs, outcomes = cost_of(jobs, size, exit_code)
        assert outcomes == {"failed" if exit_code else "succeeded": size}
        return costs

    assert all(large < 4.5 * small for small, large in zip(cost(20), cost(80), strict=True))


@pytest.mark.parametrize("exit_code", [0, 1])
def test_following_an_array_costs_the_same_for_each_task(exit_code):
    def cost(size):
        jobs = named("a", array=tasks(size), throttle=4)
        costs, outcomes = cost_of(
            jobs + named("b", array=tasks(size), after_each=["a"]), 4, exit_code
        )
        assert outcomes == {"cancelled" if exit_code else "succeeded": 1}
        return costs

    assert all(large < 4.5 * small for small, large in zip(cost(30), cost(120), strict=True))


def test_millions_of_tasks_are_followed_and_cancelled_in_a_few_facts():
    bench, huge = with_node(2), tasks(9_999_999)
    submit(bench, named("a", array=huge) + named("b", array=huge, after_each=["a"]))
    bench.decide(inputs.Cancel(jobs=["a"]))
    run_to_the_end(bench, 1)
    assert bench.history.finished("b").cause == "j1" and len(bench.entries) < 40


def test_an_array_lends_its_priority_to_the_one_that_it_follows():
    bench = with_node(1)
    submit(
        bench, named("a", array=tasks(3)) + named("b", array=tasks(3), after_each=["a"], priority=4)
    )
    assert {job.priority for job in bench.state.jobs.values()} == {4}
    bench.decide(inputs.Cancel(jobs=["b"]))
    assert {job.priority for job in bench.state.jobs.values()} == {0}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"array": tasks(9), "after_each": ["single"]}, "after_each: j1 is not an array"),
        ({"array": tasks(9), "after_each": ["odd"]}, "after_each: j2 has no task 0"),
        ({"array": tasks(10**6), "after_each": ["odd"]}, "must count in the same steps"),
        ({"after": ["j1"], "after_failed": ["single"]}, "could never start"),
        ({"after_any": ["nobody"]}, "after_any: no job is called"),
        ({"signal": Signal(name="HUP")}, "needs a time limit of more than 1m"),
        ({"signal": Signal(name="HUP"), "time_limit_us": 5}, "needs a time limit of more"),
        ({"begin": "22:00"}, "has no time zone"),
        ({"notice_of": Ended(job="j1", outcome="failed")}, "only the scheduler"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(fields, complaint):
    bench = with_node(1)
    submit(bench, named("single") + named("odd", array=tasks(10**6, 2, first=1)))
    assert complaint in submit(bench, named("x", **fields)).error
    assert isinstance(bench.entries[-1].fact, facts.InputRefused)


def test_gangs_on_one_node_get_different_ports_and_their_members_the_same():
    bench = with_node(4)
    submit(bench, named("g", 2, count=2))
    prepared = [
        inputs.Report(allocation=each, token=1, prepared=True) for each in bench.state.allocations
    ]
    orders = bench.decide(inputs.Progress(node="n", incarnation=1, reports=prepared)).orders["n"]
    ports = Counter((order.job, order.port) for order in orders.orders)
    assert list(ports.values()) == [2, 2] and len({port for _, port in ports} - {0}) == 2
