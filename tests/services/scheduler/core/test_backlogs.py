"""Under a long, mixed backlog no index changes a decision, and each decision is complete.

The bounds of a pass are lowered, so that a small cluster takes the paths of a very large one.
"""

from functools import partial
from random import Random

import pytest

from rota_events import facts, inputs
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, MEMORY
from rota_events.model.spec import Fake, JobSpec
from rota_events.policies.responsive import Responsive
from rota_events.times import HOUR, MINUTE, SECOND
from rota_services.scheduler.core.placement import backfill_candidates, budget, placement_pass
from rota_services.scheduler.core.preemption import preemptor
from tests.services.scheduler.core import moves
from tests.services.scheduler.core.bench import Bench

QUEUES = ["a", "b", "c", "c.d", "c.e"]
UNFINISHED = (facts.JobLocked, facts.AllocationStopping, facts.JobUnreserved)
GIB = 1 << 30


@pytest.fixture(autouse=True)
def low_bounds(monkeypatch):
    monkeypatch.setattr(backfill_candidates, "MOST_LISTED", 3)
    monkeypatch.setattr(placement_pass, "MOST_BLOCKED_LINES", 2)
    monkeypatch.setattr(preemptor, "FAILURES_IN_A_ROW", 1)
    monkeypatch.setattr(Responsive, "depth", 2)


def configuration(rng, plain):
    settings = [
        *[{}] * 3,
        {"fair_users": True},
        {"guaranteed": {CPU: 3000}},
        {"max": {CPU: 8000}},
        {"user_max_running": 2},
        {"preempt_lower_priority": True},
    ]
    return Config(
        queues={
            name: QueueConfig(**rng.choice(settings[: 4 if plain else None]))
            for name in QUEUES
            if name != "c"
        },
        policy=rng.choice(["easy", "easy", "fifo", "shortest-backfill", "responsive"]),
        patience_us=rng.choice([HOUR, 100 * HOUR]),
        half_life_us=rng.choice([HOUR, 1000 * HOUR]),
    )


def node(rng, name):
    capacity = {CPU: rng.choice([4000, 8000]), MEMORY: rng.choice([8, 16]) * GIB}
    return inputs.Join(node=name, home=name, incarnation=1, batch=1, capacity=capacity, test=True)


def submission(rng, key, plain):
    jobs = [
        JobSpec(
            queue=rng.choice(QUEUES),
            resources={
                CPU: rng.choice([1, 1, 1, 2, 4, 8]) * 1000,
                MEMORY: rng.randint(1, 12) * GIB,
            },
            time_limit_us=rng.choice([None, HOUR, 3 * HOUR]),
            priority=int(rng.random() < 0.1),
            node=rng.choice([""] * 12 + ([] if plain else ["n0", "n1"])),
            fake=Fake(),
        )
        for _ in range(8)
    ]
    return inputs.Submit(jobs=jobs, key=key, user=rng.choice("uvw"), test=True)


def news(rng, state):
    """Have the nodes start or stop what they were told to, and let some running jobs end."""
    for each in list(state.allocations.values()):
        if each.stopping or (each.started_us is not None and rng.random() < 0.2):
            end = inputs.End(how="stopped" if each.stopping else "exited", exit_code=0)
            yield moves.told(state, each, started=True, end=end)
        elif each.started_us is None:
            yield moves.told(state, each, started=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        *(("mixed", seed) for seed in [*range(8), 13, 84, 119, 308]),
        *((kind, seed) for kind in ("plain", "few starts") for seed in range(4)),
    ],
)
def test_a_backlog_is_served_alike_by_a_restarted_scheduler(kind, seed, monkeypatch):
    """In a `plain` cluster, a pass that only backfills is not followed by another."""
    if kind == "few starts":
        monkeypatch.setattr(budget, "MOST_STARTS", 3)
    plain = kind == "plain"
    rng, bench = Random(seed), Bench()
    nodes = [node(rng, f"n{number}") for number in range(5)]
    bench.decide(inputs.Configure(config=configuration(rng, plain), test=True), *nodes)
    for step in range(40):
        bench.now_us += rng.choice([SECOND, MINUTE, 10 * MINUTE])
        batch = list(news(rng, bench.state))
        if step < 8 or rng.random() < 0.15:
            batch.append(submission(rng, str(step), plain))
        if rng.random() < 0.03:
            batch.append(inputs.Configure(config=configuration(rng, plain), test=True))
        bench.decide(*batch or [inputs.Tick()], twins=[bench.restored()])
        again = bench.decide(inputs.Tick()).facts
        assert not [fact for fact in again if isinstance(fact, UNFINISHED)]
    assert bench.state.snapshot.allocations_numbered > 20


def test_a_users_place_in_a_queue_follows_their_exits_in_the_queues_below():
    def submit(user, queue, jobs):
        specs = [JobSpec(queue=queue, resources={CPU: 1000}, fake=Fake())] * jobs
        return inputs.Submit(jobs=specs, key=f"{user} {queue} {jobs}", user=user, test=True)

    bench, queues = Bench(), {"c": QueueConfig(fair_users=True), "c.d": QueueConfig()}
    join = inputs.Join(node="n", home="n", incarnation=1, batch=1, capacity={CPU: 3000}, test=True)
    bench.decide(inputs.Configure(config=Config(queues=queues), test=True), join)
    bench.decide(submit("u", "c.d", 2), submit("v", "c", 1))
    bench.decide(submit("u", "c", 1), submit("v", "c", 2))
    end = inputs.End(how="exited", exit_code=0)
    ours = [each for each in bench.state.allocations.values() if each.user == "u"]
    decision = bench.decide(*(moves.told(bench.state, e, started=True, end=end) for e in ours))
    made = [each.job for each in decision.facts if isinstance(each, facts.AllocationMade)]
    assert [bench.state.jobs[each].user for each in made] == ["u", "v"]


@pytest.mark.parametrize("policy", ["easy", "responsive"])
def test_a_user_at_their_cap_hides_neither_another_user_nor_their_own_smaller_job(policy):
    def submit(user, *cores):
        needs = ({CPU: each * 1000, MEMORY: GIB + n} for n, each in enumerate(cores))
        jobs = [JobSpec(resources=need, time_limit_us=HOUR, fake=Fake()) for need in needs]
        return inputs.Submit(jobs=jobs, key=user, user=user, test=True)

    bench, queues = Bench(), {"default": QueueConfig(user_max={CPU: 4000})}
    capacity = {CPU: 32_000, MEMORY: 64 * GIB}
    join = inputs.Join(node="n", home="n", incarnation=1, batch=1, capacity=capacity, test=True)
    bench.decide(inputs.Configure(config=Config(queues=queues, policy=policy), test=True), join)
    bench.decide(submit("u", *[2] * 8), submit("v", *[3] * 8, 1), submit("w", 2))
    running = [(each.user, each.resources[CPU]) for each in bench.state.allocations.values()]
    assert sorted(running) == [("u", 2000), ("u", 2000), ("v", 1000), ("v", 3000), ("w", 2000)]


def test_a_gang_that_can_never_start_hides_no_head_whatever_is_known_of_its_shape():
    def submit(user, cores, **spec):
        job = JobSpec(resources={CPU: cores * 1000}, fake=Fake(), time_limit_us=HOUR, **spec)
        return inputs.Submit(jobs=[job], key=f"{user} {cores}", user=user, test=True)

    bench, config = Bench(), Config(queues={"default": QueueConfig(user_max={CPU: 6000})})
    join = inputs.Join(node="n", home="n", incarnation=1, batch=1, capacity={CPU: 4000}, test=True)
    bench.decide(inputs.Configure(config=config, test=True), join)
    bench.decide(submit("u", 3), submit("v", 4, node="n"), submit("w", 2, count=3))
    decision = bench.decide(submit("u", 4), twins=[bench.restored()])
    assert [each.job for each in decision.facts if isinstance(each, facts.JobReserved)] == ["j4"]


def test_the_reservations_of_many_queues_spread_over_the_nodes():
    """On one node, each would be planned around all the others."""
    names, bench = [f"q{number}" for number in range(80)], Bench()
    config = Config(queues=dict.fromkeys(names, QueueConfig()), patience_us=SECOND)
    join = partial(inputs.Join, incarnation=1, batch=1, capacity={CPU: 1000}, test=True)
    bench.decide(inputs.Configure(config=config, test=True), *(join(node=e, home=e) for e in names))
    jobs = [JobSpec(queue=name, resources={CPU: 1000}, fake=Fake()) for name in names]
    bench.decide(inputs.Submit(jobs=jobs * 2, key="k", test=True))
    bench.now_us += MINUTE
    bench.decide(inputs.Tick())
    assert len({job.reservation.nodes[0] for job in bench.state.reserved.values()}) == 80
