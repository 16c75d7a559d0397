"""Over random states: every waiting job has a cause, and without its causes it starts."""

from collections import Counter
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.model.ranges import size_of
from rota_events.model.resources import add, scaled
from rota_events.state.fold import apply
from rota_events.times import SECOND
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.core.placement.claims import claimed_nodes
from rota_services.scheduler.diagnosis import causes_of, index_nodes, main_cause, waiting_by_cause
from tests.services.scheduler.core import moves
from tests.services.scheduler.core.bench import Bench

MOST_ROUNDS = 30


def settled_benches(seeds):
    for seed in seeds:
        rng, bench = Random(seed), Bench()
        for move in (moves.configure, moves.join, moves.join):
            bench.decide(move(rng, bench.state))
        for step in range(1, 91):
            bench.now_us += rng.choice([0, 0, 1, 1, 7, 100]) * SECOND
            bench.decide(rng.choice(moves.MOVES)(rng, bench.state))
            if step % 30 == 0:
                while bench.decide(inputs.Tick()).facts:
                    pass
                bench.state.snapshot.at_us = bench.now_us
                yield bench


def unplaced(state):
    return [
        job
        for job in state.jobs.values()
        if not (job.locked or job.cancelling) and (job.tasks is None or job.tasks.pending)
    ]


def remove(state, job, cause):
    """Take away just what the cause names."""

    def happen(fact):
        apply(state, state.seq + 1, state.at_us, fact)

    match cause.kind:
        case "held":
            happen(facts.JobResumed(job=job.id))
        case "dependency" | "backoff":
            happen(facts.JobReady(job=job.id))
        case "out-of-service":
            for node in cause.nodes:
                if state.nodes[node].mode != "leaving":  # Those that boot come up too.
                    happen(facts.NodeResumed(node=node))
                    happen(facts.NodeReturned(node=node))
        case "pool":
            for pool in state.pools.values():
                if f"pool {pool.name} " in cause.text:
                    happen(facts.PoolUnblocked(pool=pool.name))
                    pool.config = replace(pool.config, max_nodes=pool.config.max_nodes + job.count)
        case "never-fits":
            for queue in state.queues.values():
                if cause.text.count(f"queue {queue.name} "):
                    queue.settings = replace(queue.settings, max={}, user_max={})
            capacity = scaled(job.resources, job.count)
            node = job.spec.node or "new"
            if node in state.nodes:
                add(capacity, state.nodes[node].capacity)
            happen(facts.NodeJoined(node=node, capacity=capacity, test=True))
        case "preemption" | "unsuitable":
            pass
        case _:
            for other in filter(None, map(state.jobs.get, cause.jobs)):
                for allocation in list(other.allocations):
                    happen(facts.AllocationReleased(allocation=allocation, reason="exited"))
                happen(facts.JobFinished(job=other.id, outcome="succeeded"))


def rounds_to_start(state, job):
    """One, unless a rival takes the freed room, or the job meets a node that it could not use."""
    for round_ in range(1, MOST_ROUNDS + 1):
        causes = causes_of(state, job)
        for cause in causes:
            remove(state, job, cause)
        rivals = [each.id for each in state.reserved.values() if each is not job]
        decision = Scheduler(state).decide([inputs.Tick()], state.at_us)
        served = [f for f in decision.facts if isinstance(f, facts.JobLocked | facts.JobReserved)]
        ours = [f for f in served if f.job == job.id or f.job.startswith(f"{job.id}.")]
        if any(isinstance(fact, facts.JobLocked) for fact in ours):
            return round_
        job = state.jobs[ours[-1].job] if ours else job  # An array's task has room kept.
        revealing = {"never-fits", "out-of-service", "held", "dependency", "backoff"}
        assert served or rivals or revealing & {cause.kind for cause in causes}, (
            f"{causes}\nand then {causes_of(state, job)}"
        )
    raise AssertionError(f"{job.id} still waits: {causes_of(state, job)}")


@pytest.mark.slow
def test_every_waiting_job_has_causes_and_starts_without_them():
    rounds, kinds = Counter(), set()
    for bench in settled_benches(range(30)):
        for job in unplaced(bench.state):
            found = {cause.kind for cause in causes_of(bench.state, job)}
            assert found - {"nothing", "unsuitable", "preemption"}, job
            kinds |= found
            copy = bench.restored()
            rounds[rounds_to_start(copy, copy.jobs[job.id])] += 1
    assert rounds[1] > 0.5 * rounds.total() > 200
    assert kinds >= {"held", "dependency", "never-fits", "queue-max", "no-room", "ahead", "fifo"}
    assert kinds >= {"reservation", "out-of-service", "pool", "preemption", "victims-stopping"}


@pytest.mark.slow
def test_the_short_the_full_and_the_counted_explanations_name_one_cause():
    kinds = Counter()
    for bench in settled_benches(range(200, 260)):
        state, counts = bench.state, Counter()
        for job in state.jobs.values():
            unstarted = job.started_us is None and not job.cancelling
            if size := size_of(job.tasks.pending) if job.tasks else unstarted:
                kind, _ = main_cause(state, index_nodes(state), job)
                assert causes_of(state, job)[0].kind == kind, job
                counts[job.queue, kind] += size
                kinds[kind] += 1
        assert waiting_by_cause(state) == counts
    assert kinds.total() > 1000
    assert kinds.keys() >= {"no-room", "reservation", "fifo", "pool", "out-of-service", "queue-max"}


def test_asking_changes_nothing_and_the_counts_cover_all_that_waits():
    for bench in settled_benches(range(100, 115)):
        state = bench.state
        before = msgspec.json.encode(state.snapshot), dict(state.changed_nodes)
        for job in unplaced(state):
            causes_of(state, job)
            kind, _ = main_cause(state, index_nodes(state), job)
            assert kind != "nothing"
            assert (kind == "victims-stopping") == bool(claimed_nodes(job))
        unstarted = sum(
            size_of(job.tasks.pending) if job.tasks else job.started_us is None
            for job in state.jobs.values()
            if not job.cancelling
        )
        assert waiting_by_cause(state).total() == unstarted
        assert (msgspec.json.encode(state.snapshot), state.changed_nodes) == before
