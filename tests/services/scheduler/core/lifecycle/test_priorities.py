"""Inherited priorities are those that the definition gives, at a cost that follows the jobs."""

from collections import Counter
from random import Random

import pytest

from rota_events import facts, inputs
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU
from rota_events.model.spec import ArraySpec, JobSpec
from rota_events.protocol.views import view_job
from rota_services.scheduler.core.lifecycle import priorities
from tests.services.scheduler.core.bench import Bench

USERS = ("ann", "ann", "ann", "bob")


def job(name, priority=0, **fields):
    return JobSpec(name=name, priority=priority, command=["true"], resources={CPU: 1}, **fields)


def submit(bench, *jobs, user="ann", twins=()):
    request = inputs.Submit(key=f"k{bench.state.seq}", user=user, jobs=list(jobs))
    return bench.decide(request, twins=twins)


def ceiling(most):
    queues = {"default": QueueConfig(), "capped": QueueConfig(max_priority=most)}
    return inputs.Configure(config=Config(queues=queues), admin=True)


def by_definition(state, own, job):
    lent = [
        by_definition(state, own, each)
        for each in state.jobs.values()
        if {job.id, job.array} & set(state.dependencies.parents(each))
        and each.user == job.user
        and not each.held
    ]
    most = state.queues[job.queue].settings.max_priority
    return max([own[job.id], *(each if most is None else min(each, most) for each in lent)])


def random_submission(random, number, known):
    def spec(name, after):
        queue = random.choice(["default", "default", "capped"])
        array = ArraySpec(ranges=[(0, 2, 1)]) if random.random() < 0.2 else None
        priority = random.randint(-2, 9 if queue == "default" else 2)
        return job(name, priority, queue=queue, array=array, after=after)

    after = random.sample(known, min(len(known), random.randint(0, 2)))
    if random.random() < 0.15:
        return [spec(f"b{number}", [f"a{number}"]) for _ in range(2)] + [
            spec(f"a{number}", after) for _ in range(6)
        ]
    return [spec(f"a{number}", after)]


def test_every_priority_is_what_the_definition_gives_after_each_request():
    seen = Counter()
    for seed in range(25):
        random, bench, own = Random(seed), Bench(), {}
        state = bench.state
        bench.decide(ceiling(4))
        for number in range(20):
            known, twins = sorted(state.jobs), [bench.restored()]
            tasks = [f"{each}.1" for each in known if state.jobs[each].tasks]
            if not known or random.random() < 0.5:
                jobs = random_submission(random, number, known + tasks)
                decision = submit(bench, *jobs, user=random.choice(USERS), twins=twins)
            else:
                target = {"jobs": [random.choice(known + tasks)], "admin": True}
                requests = [
                    inputs.Cancel(**target),
                    inputs.Hold(**target),
                    inputs.Resume(**target),
                    inputs.Reprioritize(priority=random.randint(-2, 9), **target),
                    ceiling(random.randint(2, 6)),
                ]
                decision = bench.decide(random.choice(requests), twins=twins)
            for fact in decision.facts:
                seen[fact.type, getattr(fact, "own", None) is not None] += 1
                if isinstance(fact, facts.Submitted):
                    own[fact.job] = own.get(getattr(fact, "array", ""), fact.priority)
                elif fact.type.endswith("reprioritized") and fact.own is None:
                    own[fact.job] = fact.priority
            expected = {each.id: by_definition(state, own, each) for each in state.jobs.values()}
            assert {each.id: each.priority for each in state.jobs.values()} == expected, seed
    assert seen["job.reprioritized", True] > 100 and seen["array.reprioritized", True] > 10
    assert seen["group.formed", False] > 10


def test_a_user_sees_both_priorities_and_is_told_why_a_lower_one_does_not_apply():
    bench = Bench()
    submit(bench, job("fetch", 3), job("urgent", 9, after=["fetch"]))
    reply = bench.decide(inputs.Reprioritize(jobs=["fetch"], priority=1, user="ann")).replies[0]
    assert reply.notes == ["j1 inherits priority 9 from a job that waits for it"]
    view = view_job(bench.state, bench.state.jobs["j1"])
    assert (view.priority, view.own_priority) == (9, 1)


SIZE = 300
GRAPHS = {
    "groups": [job("map")] * SIZE + [job("reduce", n + 1, after=["map"]) for n in range(SIZE)],
    "chain": [job(f"c{n}", n, after=[f"c{n - 1}"] * (n > 0)) for n in range(SIZE)],
    "chain backwards": [job(f"c{n}", n, after=[f"c{n - 1}"] * (n > 0)) for n in range(SIZE)][::-1],
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_each_job_is_looked_at_a_few_times_and_raised_once(graph, monkeypatch):
    real, looks = priorities._priority_due, Counter()
    monkeypatch.setattr(
        priorities, "_priority_due", lambda state, job: looks.update([job.id]) or real(state, job)
    )
    raised = [each.job for each in submit(Bench(), *GRAPHS[graph]).facts if hasattr(each, "own")]
    assert SIZE - 1 <= len(raised) == len(set(raised))
    assert max(looks.values()) <= 5
