"""Measures how the CPU time of the scheduler's core grows when one thing is ten times as large.

Each axis is a function of a size, which returns what a whole run costs, or what one exit costs.
"""

from statistics import median

from benchmarks.measuring import Figure, Goal, medians
from benchmarks.timed_core import GIB, SECOND, TimedCore, job
from rota_events.config import QueueConfig

EXITS = 41
HOUR = 3600 * SECOND
PREEMPTING = {"default": QueueConfig(preempt_lower_priority=True, preempt_after_us=0)}
FAIR = {"default": QueueConfig(fair_users=True)}


def _an_exit(core):
    return median(core.cost_of(core.end_oldest) for _ in range(EXITS))


def _full(core, nodes=8, cores=8, **fields):
    core.join(nodes, cores)
    core.submit([job(**fields)] * nodes * cores)
    return core


def busy_queues(size):
    names = [f"q{number}" for number in range(size)]
    core = TimedCore(queues=dict.fromkeys(names, QueueConfig()))
    core.join(size // 4, 4)
    core.submit(job(queue=name) for name in names for _ in range(4))
    return _an_exit(core)


def memory_sizes(size):
    core = _full(TimedCore())
    core.submit(job(memory=GIB + number) for number in range(size))
    return _an_exit(core)


def memory_sizes_that_never_fit(size):
    core = _full(TimedCore(patience_us=SECOND))  # Such jobs outlast any patience.
    core.submit(job(memory=2048 * GIB + number) for number in range(size))
    core.submit([job()] * 2 * EXITS)
    return _an_exit(core)


def memory_sizes_behind_a_head(size):
    core = TimedCore(placement="spread")
    core.join(8, 8)
    core.submit([job(time_limit_us=HOUR)] * 8)
    core.keep_running()
    core.submit([*[job()] * 56, job(cores=8), *(job(memory=GIB + n) for n in range(size))])
    return _an_exit(core)


def memory_sizes_under_a_max(size):
    core = TimedCore(queues={"default": QueueConfig(max={"cpu_milli": 32_000})})
    core.join(8, 8)
    core.submit(job(memory=GIB + number) for number in range(size + 32))
    return _an_exit(core)


def memory_sizes_at_a_users_cap(size):
    core = TimedCore(queues={"default": QueueConfig(user_max={"cpu_milli": 32_000})})
    core.join(8, 8)
    core.submit(job(memory=GIB + number) for number in range(size + 32))
    return _an_exit(core)


def time_limits(size):
    core = _full(TimedCore(policy="responsive"), time_limit_us=HOUR)
    core.submit(job(time_limit_us=HOUR + number * SECOND) for number in range(size))
    return _an_exit(core)


def tied_jobs(size):
    core = _full(TimedCore())
    core.submit(job(memory=GIB + number, node=f"n{number % 8}") for number in range(size))
    return _an_exit(core)


def waiting_users(size):
    core = _full(TimedCore(queues=FAIR))
    core.decide(*(core.submission([job()] * 2, f"u{number}") for number in range(size)))
    return _an_exit(core)


def users_at_a_max(size):
    core = TimedCore(queues={"default": QueueConfig(fair_users=True, max={"cpu_milli": 32_000})})
    core.join(8, 8)
    core.decide(*(core.submission([job()] * 2, f"u{number}") for number in range(size)))
    return _an_exit(core)


def victims_too_large(size):
    """One queue is a core above its guarantee, and its jobs have two. The other is owed cores."""
    cores = {"borrower": 2 * size - 1, "owed": 64}
    queues = {
        name: QueueConfig(guaranteed={"cpu_milli": 1000 * each}, preempt_after_us=0)
        for name, each in cores.items()
    }
    core = TimedCore(queues=queues)
    core.join(size // 4 + 1, 8)
    core.submit([job(cores=2, queue="borrower")] * size)
    core.keep_running()
    core.submit([job(queue="owed")] * 4 * EXITS)
    return _an_exit(core)


def cores_for_users(size):
    core = _full(TimedCore(queues=FAIR), nodes=size // 4, cores=4)
    core.decide(*(core.submission([job()] * 2, f"u{number}") for number in range(size)))
    return core.cost_of(core.end_oldest, size)


def owed_queues(size):
    names, owed = [f"q{number}" for number in range(size)], {"cpu_milli": 2000}
    core = TimedCore(queues=dict.fromkeys(names, QueueConfig(guaranteed=owed)))
    core.join(size // 4, 4)
    core.submit(job(queue=name) for name in names for _ in range(4))
    return _an_exit(core)


def queues_that_reclaim_in_vain(size):
    """Half of the queues are owed whole nodes, and no node can be cleared.

    On each, one job cannot be preempted, or else its queue is guaranteed a core.
    """
    borrowers, owed = ([f"{kind}{number}" for number in range(size // 2)] for kind in "bo")
    cores = dict.fromkeys(borrowers[::2], 1) | dict.fromkeys(owed, 4)
    queues = dict.fromkeys(borrowers, QueueConfig()) | {
        name: QueueConfig(guaranteed={"cpu_milli": 1000 * each}, preempt_after_us=0)
        for name, each in cores.items()
    }
    core = TimedCore(queues=queues)
    core.join(size // 2, 4)
    for name in borrowers:
        core.submit([job(queue=name, preemptible=name in cores), *[job(queue=name)] * 3])
    return core.cost_of(core.submit, [job(cores=4, queue=name) for name in owed])


def gang(size):
    core = TimedCore()
    core.join(size // 4, 4)
    return core.cost_of(core.submit, [job(count=size)])


def preempting_gang(size):
    core = _full(TimedCore(queues=PREEMPTING), nodes=size // 4, cores=4)
    return core.cost_of(core.submit, [job(count=size, priority=1)])


def preempting_on_one_node(size):
    core = _full(TimedCore(queues=PREEMPTING), nodes=1, cores=size)
    return core.cost_of(core.submit, [job(priority=1)] * size)


def chain_of_one_name(size):
    core = TimedCore()
    core.submit([job(name="x")])
    return sum(core.cost_of(core.submit, [job(name="x", after=["x"])]) for _ in range(size))


EACH_EXIT = {
    "busy queues": (busy_queues, 100),
    "memory sizes waiting": (memory_sizes, 1000),
    "memory sizes that never fit": (memory_sizes_that_never_fit, 1000),
    "memory sizes behind a blocked job": (memory_sizes_behind_a_head, 1000),
    "memory sizes at a queue's max": (memory_sizes_under_a_max, 1000),
    "memory sizes at a user's cap": (memory_sizes_at_a_users_cap, 1000),
    "time limits waiting under `responsive`": (time_limits, 1000),
    "different jobs tied to nodes": (tied_jobs, 1000),
    "users waiting under `fair_users`": (waiting_users, 1000),
    "such users at their queue's max": (users_at_a_max, 1000),
    "running jobs too large to be reclaimed": (victims_too_large, 1000),
}
WHOLE_RUNS = {
    "cores come free for as many users": (cores_for_users, 200),
    "queues are short of their guarantees at an exit": (owed_queues, 100),
    "queues borrow, or reclaim in vain": (queues_that_reclaim_in_vain, 100),
    "members of a gang start": (gang, 1000),
    "members of a gang preempt": (preempting_gang, 200),
    "jobs preempt on one node": (preempting_on_one_node, 50),
    "jobs each wait for the last of one name": (chain_of_one_name, 300),
}


def measure(bench):
    for name, (axis, size) in EACH_EXIT.items():
        large, small, size = _ten_times(bench, axis, size)
        goal = Goal("2", large <= 2 * small)
        yield Figure(f"an exit, with {10 * size:,} {name}", large, "ms", "a tenth", small, goal)
    for name, (axis, size) in WHOLE_RUNS.items():
        large, small, size = _ten_times(bench, axis, size)
        goals = Goal("20", large <= 20 * small), Goal("12", large <= 12 * small)
        yield Figure(f"{10 * size:,} {name}", large, "ms", "a tenth", small, *goals)


def _ten_times(bench, axis, size):
    size = bench.size(size, min(size, 48))
    large, small = medians(bench.size(3, 1), lambda: axis(10 * size), lambda: axis(size))
    return 1000 * large, 1000 * small, size
