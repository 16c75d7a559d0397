"""A scenario with the node and job shapes of Alibaba's GPU cluster trace, repeated to any size.

The trace is cluster-trace-gpu-v2023 (Alibaba Group; Weng et al., USENIX ATC 2023). It has no
contention at its recorded times, so all jobs wait from the start, with seeded run times in
whole seconds, as the trace has them. It imports only what release 0.1.0 had, which runs it too.
"""

import csv
import random
from pathlib import Path

from rota_events.config import Config, QueueConfig
from rota_events.resources import CPU, GPU, MEMORY, MILLI, add
from rota_events.spec import Fake, JobSpec
from rota_events.times import MINUTE, SECOND
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission

DATA = Path(__file__).parents[2] / "shared" / "data" / "alibaba"
QUEUE_OF_QOS = {"LS": "serving", "BE": "batch", "Burstable": "burst", "Guaranteed": "burst"}
JOBS_A_NODE = 20
JOBS_A_SUBMISSION = 1000
LATE_QUEUE_US = 10 * MINUTE


def _rows(name):
    with (DATA / name).open() as file:
        return list(csv.DictReader(file))


def _amounts(row, gpu_milli):
    amounts = {CPU: int(row["cpu_milli"]), MEMORY: int(row["memory_mib"]) << 20, GPU: gpu_milli}
    return {name: amount for name, amount in amounts.items() if amount}


def node_shapes():
    return [_amounts(row, int(row["gpu"]) * MILLI) for row in _rows("openb_node_list_all_node.csv")]


def job_shapes():
    return list(map(_need, _rows("openb_pod_list_default.csv")))


def _need(row):
    return _amounts(row, int(row["num_gpu"]) * int(row["gpu_milli"]))


def gpu_cluster(nodes, jobs):
    """Return the scenario.

    `batch` fills the cluster first, and other queues then reclaim their shares.
    """
    rng = random.Random(1)
    capacities = rng.choices(node_shapes(), k=nodes)
    steps = [
        Step(at_us=0, action=NodeJoins(node=f"n{number}", capacity=capacity))
        for number, capacity in enumerate(capacities)
    ]
    specs = {queue: [] for queue in QUEUE_OF_QOS.values()}
    for row in rng.choices(_rows("openb_pod_list_default.csv"), k=jobs):
        queue, run_us = QUEUE_OF_QOS[row["qos"]], rng.randrange(600, 3600) * SECOND
        spec = JobSpec(
            queue=queue,
            resources=_need(row),
            time_limit_us=120 * MINUTE,
            fake=Fake(duration_us=run_us, stop_delay_us=5 * SECOND),
        )
        specs[queue].append(spec)
    for queue, waiting in specs.items():
        for first in range(0, len(waiting), JOBS_A_SUBMISSION):
            action = submission(*waiting[first : first + JOBS_A_SUBMISSION])
            steps.append(Step(at_us=0 if queue == "batch" else LATE_QUEUE_US, action=action))

    total = {}
    for capacity in capacities:
        add(total, capacity)
    queues = {
        queue: QueueConfig(guaranteed={GPU: total[GPU] * percent // 100 // MILLI * MILLI})
        for queue, percent in (("serving", 50), ("batch", 30), ("burst", 10))
    }
    return Scenario(steps=steps, config=Config(queues=queues))
