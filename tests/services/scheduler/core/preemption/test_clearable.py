"""A job is spared its search for victims only if that would have failed."""

from random import Random

from rota_events import inputs
from rota_events.model.config import Config, QueueConfig, lineage
from rota_events.model.resources import CPU, MEMORY, add
from rota_events.model.spec import Fake, JobSpec
from rota_events.state.waiting import shape_of
from rota_events.times import HOUR
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.preemption.borrowers import Borrowers
from rota_services.scheduler.core.preemption.clearable import ClearableRoom
from rota_services.scheduler.core.preemption.preemptor import PlanFinder
from tests.services.scheduler.core.bench import Bench

QUEUES = ["a", "a.x", "a.y", "b", "c"]
GIB = 1 << 30


def queues(rng):
    found, names = {}, rng.choice([[CPU], [CPU, MEMORY]])
    for queue in sorted(QUEUES, key=len, reverse=True):
        own = {CPU: 1000 * rng.choice([4, 8, 16]), MEMORY: GIB * rng.choice([2, 16])}
        guaranteed = {name: own[name] for name in names if rng.random() < 0.8}
        for name, below in found.items():
            if queue in lineage(name):
                add(guaranteed, below.guaranteed)
        found[queue] = QueueConfig(
            guaranteed=guaranteed, preempt_lower_priority=rng.random() < 0.2, preempt_after_us=HOUR
        )
    return found


def jobs(rng, key, among, cores, **spec):
    specs = [
        JobSpec(
            queue=rng.choice(among),
            resources={CPU: 1000 * rng.choice(cores), MEMORY: GIB * rng.choice([1, 4])},
            preemptible=rng.random() < 0.8,
            fake=Fake(),
            **spec,
        )
        for _ in range(12)
    ]
    return inputs.Submit(jobs=specs, key=key, test=True)


def full_cluster(rng):
    """Return a state in which many jobs wait, and none has yet waited long enough to preempt."""
    bench, capacity = Bench(), {CPU: 8000, MEMORY: 16 * GIB}
    nodes = [inputs.Join(node=e, home=e, incarnation=1, capacity=capacity, test=True) for e in "mn"]
    bench.decide(inputs.Configure(config=Config(queues=queues(rng)), test=True), *nodes)
    bench.decide(jobs(rng, "first", rng.sample(QUEUES, 2), [1, 2, 4]))
    bench.decide(jobs(rng, "later", QUEUES, [2, 4, 8], priority=1))
    return bench.restored()


def test_no_job_is_ruled_out_that_has_a_plan():
    ruled_out, laws = 0, set()
    for seed in range(150):
        state = full_cluster(Random(seed))
        node_index, borrowers = NodeIndex(state, lambda _: None), Borrowers(state)
        node_index.refresh()
        room = ClearableRoom(state, node_index, borrowers)
        for job in (each for each in state.jobs.values() if each.waiting):
            finder = PlanFinder(state, state.at_us, node_index, borrowers)
            if plan := finder.plan(job, shape_of(job), [], lambda _: []):
                assert room.could_hold(shape_of(job)), (seed, job.id)
                laws.update(each.law for each in plan.victims)
            ruled_out += not room.could_hold(shape_of(job))
    assert ruled_out > 100 and laws == {"guarantee", "shortfall", "priority"}
