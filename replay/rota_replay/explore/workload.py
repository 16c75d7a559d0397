"""Makes a random cluster, configuration and workload, with users' requests but with no faults.

Each seed uses only some of the features, and uses those heavily, since features that are each used
a little seldom interact. Clusters are small and times are whole seconds, so that jobs compete and
events coincide.
"""

from typing import Any

from msgspec.structs import replace

from rota_events import inputs
from rota_events.model.capabilities import PODS_LABEL, SLURM_LABEL
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.model.spec import ArraySpec, Fake, JobSpec, Terminal
from rota_events.policies.registry import POLICIES
from rota_events.times import SECOND
from rota_replay.explore.dry_run import DryRun, Occurrence
from rota_replay.explore.fixes import with_fixes
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.explore.short_tasks import short_task_workload
from rota_replay.explore.shortages import shortage_workload
from rota_replay.explore.streams import stream_workload
from rota_replay.explore.workflows import Workflows
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario, Step

FEATURES = (
    *("arrays", "dependencies", "gangs", "failures", "time-limits", "slow-starts", "priorities"),
    *("queues", "limits", "pools", "resources", "ties", "on-disconnect", "endless", "lifetimes"),
    *("long-jobs", "job-control", "node-control", "resizes", "reconfiguration"),
)
FEATURE_SETS = (
    ("priorities", "slow-starts", "gangs"),
    ("priorities", "slow-starts", "gangs", "node-control"),
    ("on-disconnect", "long-jobs"),
    ("on-disconnect", "long-jobs", "reconfiguration"),
    ("pools", "priorities"),
    ("slurm",),
    ("queues", "limits", "reconfiguration"),
    (),
)
"""Features that only matter together. A seed has one such set, and others by chance."""
ONE_SEED_IN = 16
"""So many seeds have one workload of streams, which runs longer than the others. Twice as many
have one of a lasting quota."""
KUBERNETES_SEED = 13
"""Of each `ONE_SEED_IN` seeds, this one has its first node on Kubernetes."""
SHORT_TASKS_SEED = 11
"""And this one has a workload of short tasks."""
TREE = ("a", "a.x", "a.y", "b")
USERS = ("ann", "bob")
FAST = {"disk": "fast"}
GIB = 1 << 30
LAST_SUBMISSION_S = 60
URGENT = 10
IN_TRANSITION = ("placeholder", "allocation.made", "allocation.stopping")
SHORT_S = (0, 1, 2, 5, 5, 10, 10, 20, 20)
LONG_S = (60, 90, 120)


def random_workload(seed: int) -> Scenario:
    """Return the seed's scenario, without its faults."""
    if seed % ONE_SEED_IN == 0:
        return stream_workload(seed)
    if seed % (2 * ONE_SEED_IN) == ONE_SEED_IN // 2:
        return shortage_workload(seed)
    if seed % ONE_SEED_IN == SHORT_TASKS_SEED:
        return short_task_workload(seed)
    workflows = Workflows(SeededRandom(seed, "workflows"))
    scenario = _Workload(SeededRandom(seed, "workload"), workflows).scenario()
    if seed % ONE_SEED_IN == KUBERNETES_SEED:
        scenario = _on_kubernetes(scenario)
    return with_fixes(_with_terminals(scenario, seed), SeededRandom(seed, "fixes"))


def _on_kubernetes(scenario: Scenario) -> Scenario:
    steps = []
    for step in scenario.steps:
        action = step.action
        if isinstance(action, model.NodeJoins) and action.node == "n1":
            pods = {} if SLURM_LABEL in action.labels else {PODS_LABEL: "Kubernetes"}
            action = replace(action, labels=action.labels | pods)
        steps.append(replace(step, action=action))
    return replace(scenario, steps=steps)


def _with_terminals(scenario: Scenario, seed: int) -> Scenario:
    """In a few seeds, give terminals to jobs that can have one. Some of their clients go away."""
    rng, steps = SeededRandom(seed, "terminals"), []
    if not rng.chance(10):
        return scenario
    for step in scenario.steps:
        action = step.action
        if isinstance(action, inputs.Submit) and rng.chance(60):
            spec = replace(action.jobs[0], terminal=Terminal(), retries=0, count=1, array=None)
            spec = replace(spec, throttle=None, after_each=[], requeue_on=None)
            action = replace(action, jobs=[spec])
            if rng.chance(30):
                cancel = inputs.Cancel(jobs=[spec.name], abandoned=True)
                steps.append(Step(at_us=(step.at_us or 0) + rng.seconds(2, 20, 40), action=cancel))
        steps.append(replace(step, action=action))
    return replace(scenario, steps=sorted(steps, key=lambda step: step.at_us or 0))


class _Workload:
    def __init__(self, rng: SeededRandom, workflows: Workflows) -> None:
        self._rng, self._workflows = rng, workflows
        self._features = {*rng.among(FEATURE_SETS), *rng.some(FEATURES, rng.one_of(10, 25, 50, 75))}
        fewest_nodes = 0 if "pools" in self._features else 1
        self._nodes = [f"n{number + 1}" for number in range(rng.one_of(fewest_nodes, 1, 2, 2, 3))]
        self._queues = ["default", *TREE] if "queues" in self._features else ["default"]
        self._jobs: list[str] = []
        self._steps: list[Step] = []
        self._most_cores = 1

    def scenario(self) -> Scenario:
        rng, config = self._rng, self._config()
        for node in self._nodes:
            self._add(rng.one_of(0, 0, 0, rng.between(0, 40)), self._join(node))
        second = 1
        for number in range(rng.between(3, 12)):
            second = min(second + rng.one_of(0, 0, 1, 2, 5, 15), LAST_SUBMISSION_S)
            self._submit(second, self._job(f"w{number + 1}"))
        self._add_requests(config)
        return self._so_far(config)

    def _so_far(self, config: Config) -> Scenario:
        steps = sorted(self._steps, key=lambda step: step.at_us or 0)
        return Scenario(steps=steps, config=config, heartbeats=True)

    def _add_requests(self, config: Config) -> None:
        """Add users' requests, timed to arrive as an allocation is made, starts, stops or ends."""
        rng, dry_run = self._rng, DryRun(self._so_far(config))
        for feature, most, add_request in (
            ("job-control", 6, self._control_job),
            ("node-control", 3, self._control_node),
            ("resizes", 2, self._resize),
            ("reconfiguration", 2, self._reconfigure),
            ("priorities", 3, self._submit_urgent_job),
        ):
            for _ in range(rng.between(1, most) if feature in self._features else 0):
                occurrence = dry_run.pick(rng, *rng.one_of((), IN_TRANSITION))
                add_request(occurrence.at_us // SECOND + rng.one_of(0, 0, 1, 3), occurrence)

    def _uses(self, feature: str, percent: int) -> bool:
        return feature in self._features and self._rng.chance(percent)

    def _add(self, second: int, action: Action) -> None:
        self._steps.append(Step(at_us=second * SECOND, action=action))

    def _cores(self, *choices: int) -> Resources:
        return {CPU: self._rng.among(choices) * MILLI}

    def _capacity(self) -> Resources:
        capacity = self._cores(1, 2, 2, 4, 4, 6)
        self._most_cores = max(self._most_cores, capacity[CPU] // MILLI)
        if "resources" in self._features:
            capacity[MEMORY] = self._rng.one_of(2, 4, 8) * GIB
            capacity |= {GPU: 2 * MILLI} if self._rng.chance(50) else {}
        return capacity

    def _join(self, node: str) -> model.NodeJoins:
        slurm = {SLURM_LABEL: "true"} if node == "n1" and "slurm" in self._features else {}
        return model.NodeJoins(
            node=node,
            capacity=self._capacity(),
            labels=(FAST if self._uses("ties", 50) else {}) | slurm,
            lifetime_us=self._rng.seconds(40, 90) if self._uses("lifetimes", 25) else None,
        )

    def _config(self) -> Config:
        rng = self._rng
        pools = ["p", *rng.some(["q"], 40)] if self._uses("pools", 90) or not self._nodes else []
        queues = [name for name in self._queues if name != "b" or rng.chance(85)]
        return Config(
            queues={name: self._queue(name) for name in queues},
            policy=rng.among(tuple(POLICIES)),
            placement=rng.one_of("pack", "spread"),
            pools={name: self._pool() for name in pools},
            start_timeout_us=rng.seconds(15, 60),
            max_start_failures=rng.one_of(2, 5),
            node_timeout_us=rng.seconds(18, 30, 30, 30, 48),
        )

    def _queue(self, name: str) -> QueueConfig:
        """Return a random queue, whose guarantee fits under every max above it."""
        rng, has_children = self._rng, name == "a"
        fields: dict[str, Any] = {"preempt_after_us": rng.seconds(0, 0, 0, 3, 10)}
        if self._uses("priorities", 85):
            fields["preempt_lower_priority"] = True
        if self._uses("queues", 60):
            fields["guaranteed"] = self._cores(4) if has_children else self._cores(1, 2)
            if "resources" in self._features:
                fields["guaranteed"] |= {MEMORY: (4 if has_children else 2) * GIB}
        if self._uses("limits", 50):
            fields["max"] = self._cores(4, 6) if has_children else self._cores(2, 3, 4)
            fields["enforce_max_after_us"] = rng.one_of(None, 0, 5 * SECOND)
        if self._uses("limits", 20):
            fields[rng.one_of("max_running", "user_max_running")] = rng.between(1, 3)
        if self._uses("limits", 15):
            fields["user_max"] = self._cores(2, 4)
        if self._uses("limits", 25):
            fields["fair_users"] = True
        return QueueConfig(**fields)

    def _pool(self) -> PoolConfig:
        rng = self._rng
        return PoolConfig(
            provider="simulated",
            capacity=self._capacity(),
            labels=FAST if self._uses("ties", 50) else {},
            price_micro=rng.between(1, 3) * 1_000_000,
            max_nodes=rng.one_of(1, 1, 2, 3),
            boot_time_us=rng.seconds(0, 5, 20),
            boot_timeout_us=rng.seconds(30, 45),
            idle_timeout_us=rng.seconds(0, 5, 20),
            lifetime_us=rng.seconds(40, 90) if self._uses("lifetimes", 50) else None,
        )

    def _submit(self, second: int, spec: JobSpec) -> None:
        rng, name, spec = self._rng, spec.name, self._workflows.extend(spec)
        if self._uses("endless", 25):
            spec = replace(spec, fake=replace(spec.fake or Fake(), duration_us=None))
            self._add(second + rng.between(20, 70), inputs.Cancel(jobs=[name]))
        self._add(second, model.submission(spec, user=rng.among(USERS)))
        for delay_s, request in self._workflows.requests_after(spec):
            self._add(second + delay_s, request)
        self._jobs.append(name)

    def _job(self, name: str) -> JobSpec:
        rng = self._rng
        largest = self._most_cores + rng.chance(20)
        fields: dict[str, Any] = {"resources": self._cores(1, 1, 1, min(2, largest), largest)}
        if self._uses("resources", 50):
            fields["resources"] |= rng.one_of(
                {MEMORY: GIB}, {MEMORY: 2 * GIB}, {GPU: MILLI}, {GPU: 400}, {GPU: 600}
            )
        if self._uses("priorities", 60):
            # Later jobs tend to be higher, so that they find somebody to preempt.
            fields["priority"] = rng.between(-1, 1) + len(self._jobs) // 2
        if self._uses("priorities", 10):
            fields["preemptible"] = False
        if self._uses("gangs", 45):
            fields["count"] = rng.between(2, 3)
        if self._uses("arrays", 20):
            fields["array"] = ArraySpec(ranges=[(0, rng.between(0, 3), 1)])
        if self._jobs and self._uses("dependencies", 35):
            fields["after"] = sorted({rng.among(self._jobs) for _ in range(2)})
            if "array" in fields:  # With enough of them, its tasks share a group.
                fields["after"] = sorted({*fields["after"], *self._jobs[-4:]})
        if self._uses("failures", 50):
            fields |= {"retries": rng.between(1, 2), "backoff_us": rng.seconds(0, 1, 5)}
        if self._uses("time-limits", 70):
            fields["time_limit_us"] = rng.seconds(5, 10, 20, 40)
        if self._uses("ties", 20):
            fields |= {"node": rng.among(self._nodes)} if self._nodes else {}
        elif self._uses("ties", 20):
            fields["labels"] = FAST
        long = self._uses("long-jobs", 50)
        if long or self._uses("on-disconnect", 90):
            fields["on_disconnect"] = rng.one_of("wait", *["replace"] * 4, *["stop"] * 2)
        fake = Fake(
            duration_us=rng.seconds(*(LONG_S if long else SHORT_S)),
            exit_code=3 if self._uses("failures", 30) else 0,
            start_delay_us=rng.seconds(1, 5, 10, 10, 20) if self._uses("slow-starts", 60) else 0,
            stop_delay_us=rng.seconds(5, 30) if long else rng.seconds(0, 0, 1, 5, 30),
        )
        queue, grace_us = rng.among(self._queues), rng.seconds(0, 2, 10, 10, 10, 20)
        return JobSpec(name=name, queue=queue, grace_us=grace_us, fake=fake, **fields)

    def _control_job(self, second: int, occurrence: Occurrence) -> None:
        rng = self._rng
        jobs = [occurrence.job.name if occurrence.job else rng.among(self._jobs)]
        match rng.one_of("cancel", "hold", "priority"):
            case "cancel":
                self._add(second, inputs.Cancel(jobs=jobs))
            case "hold":
                self._add(second, inputs.Hold(jobs=jobs))
                self._add(second + rng.between(0, 20), inputs.Resume(jobs=jobs))
            case _:
                self._add(second, inputs.Reprioritize(jobs=jobs, priority=rng.between(-1, 4)))

    def _control_node(self, second: int, occurrence: Occurrence) -> None:
        rng, node = self._rng, occurrence.node or "n1"
        changes: list[Action] = [
            inputs.HoldNode(node=node),
            inputs.DrainNode(node=node, within_us=rng.one_of(None, 0, 5 * SECOND)),
            inputs.RemoveNode(node=node),
            inputs.RemoveNode(node=node, force=rng.chance(60)),
        ]
        change = rng.among(changes)
        self._add(second, change)
        later = second + rng.one_of(0, 1, 5, 15, 30)
        if not isinstance(change, inputs.RemoveNode):
            self._add(later, inputs.ResumeNode(node=node))
        elif node in self._nodes and rng.chance(80):
            self._add(later, self._join(node))

    def _resize(self, second: int, occurrence: Occurrence) -> None:
        self._add(
            second, model.NodeResizes(node=occurrence.node or "n1", capacity=self._capacity())
        )

    def _reconfigure(self, second: int, occurrence: Occurrence) -> None:
        self._add(second, inputs.Configure(config=self._config()))

    def _submit_urgent_job(self, second: int, occurrence: Occurrence) -> None:
        """Submit an urgent job that needs what another job has just been given."""
        spec = self._job(f"w{len(self._jobs) + 1}")
        if rival := occurrence.job:
            spec = replace(spec, resources=rival.resources, count=rival.count, queue=rival.queue)
        self._submit(second, replace(spec, priority=URGENT + len(self._jobs), after=[]))
