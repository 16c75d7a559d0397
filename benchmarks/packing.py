"""Measures how much of a cluster's GPUs `pack` allocates, by the method of Weng et al. (2023).

Jobs that ask for 130% of the GPUs arrive one at a time. None ends, and one that does not fit is
dropped. Alibaba's trace gives the published figure, and invented clusters show that it is not
particular to that trace.
"""

import random
from bisect import bisect_left, insort
from itertools import count
from statistics import mean

from benchmarks.gpu_cluster import DATA, job_shapes, node_shapes
from benchmarks.measuring import Figure, Goal
from rota_events import inputs
from rota_events.facts import Entry
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI
from rota_events.model.spec import Fake, JobSpec
from rota_replay.check import Checker
from rota_services.scheduler.core import Scheduler

DEMAND_PERCENT = 130
GIB = 1 << 30


def measure(bench):
    seeds = range(bench.size(10, 1))
    if DATA.is_dir():
        ours, theirs = _compare(alibaba(seed, bench.size(1, 40)) for seed in seeds)
        goals = Goal("95.0%", ours >= 95), Goal("the published 95.39%", ours > 95.39)
        yield Figure("GPUs allocated, Alibaba's trace", ours, "%", "best fit", theirs, *goals)
    else:
        yield Figure("not measured", beside="Alibaba's trace is not in ../shared/data/alibaba")
    ours, theirs = _compare(invented(seed, bench.size(400, 20)) for seed in seeds)
    goal = Goal("ahead", ours > theirs)
    yield Figure("GPUs allocated, invented clusters", ours, "%", "best fit", theirs, goal)


def _compare(workloads):
    results = [(by_rota(*each), by_best_fit(*each)) for each in workloads]
    return map(mean, zip(*results, strict=True))


def alibaba(seed, one_in=1):
    """Return the trace's nodes that have GPUs, and its jobs with more drawn from them."""
    nodes, jobs = [each for each in node_shapes() if GPU in each][::one_in], job_shapes()[::one_in]
    return nodes, _arrivals(random.Random(seed), nodes, jobs, jobs)


def invented(seed, size):
    """Return nodes of four random types, and jobs of forty random shapes."""
    rng = random.Random(seed)
    types = [
        {
            CPU: rng.choice([6, 8, 12, 16]) * gpus * MILLI,
            MEMORY: rng.choice([32, 64, 96]) * gpus * GIB,
            GPU: gpus * MILLI,
        }
        for gpus in rng.choices([1, 2, 4, 8, 8], k=4)
    ]
    shapes = []
    for gpu in rng.choices(
        [0, 100, 125, 250, 300, 400, 500, 600, 700, 750, *[1000] * 4, 2000], k=40
    ):
        scale = max(gpu, 500)
        shape = {
            CPU: rng.randint(2, 14) * scale,
            MEMORY: rng.randint(4, 60) * scale << 20,
            GPU: gpu,
        }
        shapes += [shape] * rng.choice([1, 1, 2, 5, 10])
    nodes = rng.choices(types, k=size)
    return nodes, _arrivals(rng, nodes, [], shapes)


def _gpus(amounts):
    return sum(each.get(GPU, 0) for each in amounts)


def _arrivals(rng, nodes, jobs, shapes):
    jobs, lacking = list(jobs), _gpus(nodes) * DEMAND_PERCENT // 100 - _gpus(jobs)
    while lacking > 0:
        jobs.append(rng.choice(shapes))
        lacking -= jobs[-1].get(GPU, 0)
    rng.shuffle(jobs)
    return jobs


def by_rota(nodes, jobs):
    """Return the percentage that the scheduler's core allocates, with the checker watching."""
    scheduler, checker = Scheduler(), Checker()
    times_us = count()  # One instant starts only so many jobs, and the rest would be dropped.

    def decide(*batch):
        decision = scheduler.decide(batch, next(times_us))
        for seq, fact in enumerate(decision.facts, decision.seq):
            if violations := checker.feed(Entry(seq, decision.at_us, fact)):
                raise RuntimeError(f"a rule broke: {violations[0]}")

    decide(inputs.Lead(cluster="packing", allow_test_events=True))
    for number, capacity in enumerate(nodes):
        gpus = list(map(str, range(capacity[GPU] // MILLI)))
        name = f"n{number}"
        decide(
            inputs.Join(
                node=name,
                home=name,
                incarnation=1,
                batch=1,
                capacity=capacity,
                gpus=gpus,
                test=True,
            )
        )
    for number, need in enumerate(jobs):
        spec = JobSpec(resources=need, fake=Fake())
        decide(inputs.Submit(jobs=[spec], key=str(number), user="ann", test=True))
        if waiting := list(scheduler.state.waiting.class_of):
            decide(inputs.Cancel(jobs=waiting))
    return (
        100 * _gpus(each.resources for each in scheduler.state.allocations.values()) / _gpus(nodes)
    )


def by_best_fit(nodes, jobs):
    """Return the percentage allocated by taking the node with the least cores and GPUs left."""
    most_cpu, most_gpu = (max(node[name] for node in nodes) for name in (CPU, GPU))

    def entry(cpu, memory, devices):
        return cpu / most_cpu + sum(devices) / most_gpu, cpu, memory, sorted(devices)

    free = sorted(entry(n[CPU], n[MEMORY], [MILLI] * (n[GPU] // MILLI)) for n in nodes)
    allocated = 0
    for job in jobs:
        cpu, memory, gpu = (job.get(name, 0) for name in (CPU, MEMORY, GPU))
        each, devices_used = min(gpu, MILLI), -(-gpu // MILLI)
        for position in range(bisect_left(free, entry(cpu, 0, [gpu])[:1]), len(free)):
            _, has_cpu, has_memory, devices = free[position]
            first = bisect_left(devices, each)
            if has_cpu >= cpu and has_memory >= memory and first + devices_used <= len(devices):
                for device in range(first, first + devices_used):
                    devices[device] -= each
                del free[position]
                insort(free, entry(has_cpu - cpu, has_memory - memory, devices))
                allocated += gpu
                break
    return 100 * allocated / _gpus(nodes)
