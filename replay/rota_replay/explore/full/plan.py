"""Makes a seed's plan: how the cluster is set up, what its users do, and what goes wrong.

The workload is that of plain `explore`, played ten times as fast. The real workers poll and renew
leases all the time, so each simulated second costs CPU time.
"""

from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from rota_events import inputs
from rota_events.model.capabilities import PODS_LABEL, SLURM_LABEL
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import GPU, MILLI
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import DAY, MINUTE, SECOND
from rota_replay.explore.full.clouds import SCRIPTS, CloudTrouble
from rota_replay.explore.full.disk import DiskTrouble
from rota_replay.explore.full.jetstream import Trouble
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.explore.workload import random_workload
from rota_replay.scenario.model import NodeJoins, NodeResizes, Step, submission

SPEED_UP = 10
NODE_TIMEOUT_US = 6 * SECOND
ENDLESS_US = 6 * SECOND
FIRST_STEP_US = SECOND
LAST_FAULT_US = 7 * SECOND
CONTESTED = "contested"
GPUS = ["0", "1", "2", "3"]
"""Those of each simulated host."""

_OF_A_WORKER = ("crash", "stop", "reboot", "freeze", "partition", "mute", "deaf", "reset")
FAULTS_BY_PART = {
    "scheduler": (*_OF_A_WORKER, "stall", "slow", "clock", "out-of-memory"),
    "queue-watcher": (*_OF_A_WORKER, "clock"),
    "node": (*_OF_A_WORKER, "clone", "clock"),
    "nats": ("restart", "freeze", "storm"),
    "jetstream": get_args(Trouble),
    "disk": get_args(DiskTrouble),
    "provider": (*get_args(CloudTrouble), "reclaim"),
    "user": ("flood", "poison", "garbage", "reset"),
}
FAULTS = [f"{part} {kind}" for part, kinds in FAULTS_BY_PART.items() for kind in kinds]
_PARTS = (*FAULTS_BY_PART, "scheduler", "scheduler", "jetstream")


class PlannedFault(Struct, frozen=True, omit_defaults=True):
    """Something of one `kind` that goes wrong with a `part`, for a time.

    `which` chooses among several, and a scheduler's 0 is the leader. `amount` is a percentage, or
    how far a clock is set.
    """

    at_us: int
    part: str
    kind: str
    for_us: int = 0
    which: int = 0
    amount: int = 100


class RunPlan(Struct, frozen=True, kw_only=True):
    """All that a run is given. With no `replicas`, there is one scheduler and no failover."""

    seed: int = 0
    config: Config
    steps: list[Step]
    faults: list[PlannedFault] = []
    replicas: int = 0
    schedulers: int = 1
    watchers: int = 1
    max_payload: int = 1 << 20
    stream_bytes: int = 1 << 30
    snapshot_every_bytes: int = 1 << 20
    latency_us: int = 1000
    write_us: int = 1000


def random_plan(seed: int, policy: str | None = None) -> RunPlan:
    rng, scenario = SeededRandom(seed, "plan"), _faster(random_workload(seed))
    if policy is not None:
        scenario = scenario.with_policy(policy)
    providers = {pool: rng.one_of("local", "command", "slurm") for pool in "pq"}
    faults = _faults(rng, bool(scenario.config.pools))
    flood = next((each for each in faults if each.kind == "flood"), None)

    def real(config: Config) -> Config:
        pools = {name: _real_pool(each, providers[name]) for name, each in config.pools.items()}
        patient = QueueConfig(preempt_lower_priority=True, preempt_after_us=SECOND // 2)
        queues = config.queues | ({CONTESTED: patient} if flood else {})
        return replace(config, pools=pools, queues=queues, node_timeout_us=NODE_TIMEOUT_US)

    steps = []
    for step in scenario.steps:
        action = step.action
        if not isinstance(action, inputs.Request | NodeJoins | NodeResizes):
            continue  # a plan has faults of its own
        if isinstance(action, inputs.Configure):
            action = replace(action, config=real(action.config))
        elif isinstance(action, inputs.Submit):
            action = replace(action, jobs=[_ending(each) for each in action.jobs])
        elif isinstance(action, NodeJoins):
            action = replace(
                action, labels=_without(_without(action.labels, SLURM_LABEL), PODS_LABEL)
            )
        steps.append(Step(action=action, at_us=step.at_us + FIRST_STEP_US))
    replicas = rng.one_of(0, 0, 1, 3)
    return RunPlan(
        seed=seed,
        config=real(scenario.config),
        steps=steps + (_contest(flood.at_us) if flood else []),
        faults=faults,
        replicas=replicas,
        schedulers=rng.one_of(1, 2, 2, 2, 2, 2, 2, 3) if replicas else 1,
        watchers=rng.one_of(1, 1, 1, 2),
        max_payload=rng.one_of(1 << 20, 1 << 20, 2048),
        stream_bytes=rng.one_of(1 << 30, 1 << 30, 6000),
        snapshot_every_bytes=rng.one_of(1 << 20, 10_000),
        latency_us=rng.one_of(300, 2000, 10_000),
        write_us=40_000 if flood else rng.one_of(500, 5000, 40_000),
    )


def _faults(rng: SeededRandom, pools: bool) -> list[PlannedFault]:
    """Return a few faults, which tend to come close together."""
    parts = [each for each in _PARTS if each != "provider"] + ["provider"] * 4 * pools
    faults: list[PlannedFault] = []
    at_us = rng.between(0, LAST_FAULT_US)
    for _ in range(rng.between(1, 5)):
        part = rng.among(parts)
        kind = rng.among(FAULTS_BY_PART[part])
        for_us = rng.between(0, rng.seconds(0.3, 2, 4, 4, 8, 8, 16 if rng.chance(30) else 1))
        amount = rng.one_of(10, 30, 60, 100)
        if kind == "clock":
            amount = rng.one_of(1, 1, -1) * rng.one_of(5 * SECOND, MINUTE, DAY)
        elif kind == "flood":
            # Any other input would make up for a deadline that the flood has held back.
            quiet_us = max([LAST_FAULT_US, *(each.at_us + each.for_us for each in faults)])
            at_us, for_us = quiet_us + 4 * SECOND, 3 * SECOND // 2
        faults.append(PlannedFault(at_us, part, kind, for_us, rng.one_of(0, 0, 0, 1, 2), amount))
        at_us = rng.between(*rng.one_of((0, LAST_FAULT_US), (at_us, at_us + for_us + SECOND)))
    return sorted(faults, key=lambda fault: fault.at_us)


def _contest(at_us: int) -> list[Step]:
    """Return steps that make a preemption due soon after `at_us`, when nothing else may be."""
    room = {CONTESTED: 1}  # no other job can use a node that has only this
    running = JobSpec(
        queue=CONTESTED, resources=room, grace_us=0, fake=Fake(duration_us=4 * SECOND)
    )
    urgent = replace(running, name="urgent", priority=1, fake=Fake(duration_us=0))
    return [
        Step(action=NodeJoins(node=CONTESTED, capacity=room), at_us=at_us - SECOND),
        Step(action=submission(replace(running, name="running")), at_us=at_us - SECOND),
        Step(action=submission(urgent), at_us=at_us),
    ]


def _real_pool(pool: PoolConfig, provider: Any) -> PoolConfig:
    options: dict[str, str | list[str]] = {"poll": "2s"}
    if provider == "command":
        options |= {**SCRIPTS, "timeout": "3s"}
    lifetime_us = pool.lifetime_us or (DAY if provider == "slurm" else None)
    if provider == "local" and (gpus := pool.capacity.get(GPU)):
        # Otherwise a gang could wait for ever, and rightly, for GPUs that the host lacks.
        pool = replace(pool, max_nodes=min(pool.max_nodes, len(GPUS) * MILLI // gpus))
    return replace(pool, provider=provider, options=options, lifetime_us=lifetime_us)


def _ending(spec: JobSpec) -> JobSpec:
    """Give an endless job an end, since under faults its cancel may arrive before it does."""
    if spec.fake and spec.fake.duration_us is None:
        return replace(spec, fake=replace(spec.fake, duration_us=ENDLESS_US))
    return spec


def _without(labels: dict[str, str], name: str) -> dict[str, str]:
    return {key: text for key, text in labels.items() if key != name}


def _faster(value: Any, name: str = "") -> Any:
    """Return the value with each time in it divided by `SPEED_UP`."""
    if isinstance(value, Struct):
        fields = {field: _faster(each, field) for field, each in asdict(value).items()}
        return replace(value, **{k: v for k, v in fields.items() if v != getattr(value, k)})
    if isinstance(value, dict):
        return {key: _faster(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_faster(each) for each in value]
    return value // SPEED_UP if name.endswith("_us") and value else value
