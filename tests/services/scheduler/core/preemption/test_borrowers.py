"""The index of borrowers agrees with asking of each running job whether it can be spared."""

from random import Random

import pytest

from rota_events import inputs
from rota_events.model.config import Config, QueueConfig, lineage
from rota_events.model.resources import CPU
from rota_events.model.spec import Fake, JobSpec
from rota_services.scheduler.core.preemption.borrowers import Borrowers
from rota_services.scheduler.core.preemption.rules import VictimRules
from tests.services.scheduler.core.bench import Bench

QUEUES = ["a", "a.x", "a.y", "b", "b.x", "b.x.z", "c"]
CORES_AND_MEMBERS = [(1, 1), (1, 3), *[(4, 1)] * 5]


def cluster(rng):
    """Return a state in which every job runs, and most are large."""
    queues = {}
    for name in sorted(QUEUES, key=len, reverse=True):
        below = sum(e.guaranteed.get(CPU, 0) for n, e in queues.items() if name in lineage(n))
        cores = below + 1000 * rng.choice([0, 2, 7, 20])
        queues[name] = QueueConfig(guaranteed={CPU: cores} if cores else {})
    jobs = [
        JobSpec(queue=name, resources={CPU: 1000 * cores}, count=count, fake=Fake())
        for name in QUEUES
        for cores, count in rng.choices(CORES_AND_MEMBERS, k=rng.choice([1, 2, 6]))
    ]
    join = inputs.Join(node="n", home="n", incarnation=1, batch=1, capacity={CPU: 10**6}, test=True)
    bench = Bench()
    bench.decide(inputs.Configure(config=Config(queues=queues), test=True), join)
    bench.decide(inputs.Submit(jobs=jobs, key="k", test=True))
    return bench.state


def can_spare(state, victim, queue):
    theirs = [each for each in lineage(victim.queue) if each not in lineage(queue)]
    lost = victim.resources[CPU] * state.jobs[victim.job].count
    guarantees = {each: state.queues[each].settings.guaranteed for each in theirs}
    return victim.queue != queue and all(
        state.in_queue(each).used[CPU] - lost >= guaranteed[CPU]
        for each, guaranteed in guarantees.items()
        if guaranteed
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_queues_with_spare_are_those_that_can_spare_a_job(seed):
    state = cluster(Random(seed))
    borrowers = Borrowers(state)
    for queue in QUEUES:
        expected = {e.queue for e in state.allocations.values() if can_spare(state, e, queue)}
        assert {each.queue for each in borrowers.with_spare(queue)} == expected


def test_the_walk_over_victims_leaves_out_only_sizes_too_large_and_goes_on_from_any(monkeypatch):
    monkeypatch.setattr("rota_services.scheduler.core.preemption.rules._ALIKE", 1)
    walks = left_out = 0
    for seed in range(30):
        state = cluster(Random(seed))
        youngest_first = sorted(state.allocations.values(), key=lambda each: -each.made_seq)
        for job in state.jobs.values():
            rules = VictimRules(state, Borrowers(state), job, state.at_us)
            victims = list(filter(rules.rule_for, youngest_first))
            assert list(rules.candidates()) == victims
            queues = {each.queue for each in victims}
            theirs = {each.id for each in youngest_first if each.queue in queues}
            left_out += len(theirs - {each.id for each in rules.exposed()})
            for position, each in enumerate(victims, 1):
                later = rules.exposed(after=(each.priority, -each.made_seq))
                assert list(filter(rules.rule_for, later)) == victims[position:]
                walks += 1
    assert walks > 100 and left_out > 10
