"""A random cluster, configuration and workload, with nothing going wrong.

Each seed uses only some of the features, and uses those heavily: a little of everything seldom
meets itself. Clusters are small and times are whole seconds, so that jobs contend and coincide.
"""

from typing import Any, get_args

from msgspec.structs import replace

from rota_events import inputs
from rota_events.config import Config, Policy, PoolConfig, QueueConfig
from rota_events.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.spec import ArraySpec, Fake, JobSpec
from rota_events.times import SECOND
from rota_replay.explore.dice import Dice
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario, Step

FEATURES = (
    *("arrays", "dependencies", "gangs", "failures", "time-limits", "slow-starts", "priorities"),
    *("queues", "limits", "pools", "resources", "ties", "on-disconnect", "endless", "lifetimes"),
    *("job-control", "node-control", "resizes", "reconfiguration"),
)
TREE = ("a", "a.x", "a.y", "b")
USERS = ("ann", "bob")
FAST = {"disk": "fast"}
GIB = 1 << 30
LAST_SUBMISSION_S = 60
LAST_CHANGE_S = 90


def random_workload(seed: int) -> Scenario:
    return _Workload(Dice(seed, "workload")).scenario()


class _Workload:
    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._features = set(dice.some(FEATURES, dice.one_of(25, 50, 50, 75)))
        fewest_nodes = 0 if "pools" in self._features else 1
        self._nodes = [f"n{number + 1}" for number in range(dice.between(fewest_nodes, 3))]
        self._queues = ["default", *TREE] if "queues" in self._features else ["default"]
        self._jobs: list[tuple[int, str]] = []
        self._steps: list[Step] = []

    def scenario(self) -> Scenario:
        dice, config = self._dice, self._config()
        for node in self._nodes:
            self._add(dice.one_of(0, 0, 0, dice.between(0, 40)), self._join(node))
        second = 1
        for number in range(dice.between(3, 14)):
            second = min(second + dice.one_of(0, 0, 1, 2, 5, 15), LAST_SUBMISSION_S)
            self._submit(second, f"w{number + 1}")
        nodes = self._nodes + [f"{pool}-1" for pool in config.pools]
        for _ in range(self._times("job-control", 6)):
            self._control_job()
        for _ in range(self._times("node-control", 3)):
            self._control_node(dice.among(nodes))
        for _ in range(self._times("resizes", 2)):
            resize = model.NodeResizes(node=dice.among(nodes), capacity=self._capacity())
            self._add(dice.between(1, LAST_CHANGE_S), resize)
        for _ in range(self._times("reconfiguration", 2)):
            self._add(dice.between(1, LAST_CHANGE_S), inputs.Configure(config=self._config()))
        steps = sorted(self._steps, key=lambda step: step.at_us or 0)
        return Scenario(steps=steps, config=config, heartbeats=True)

    def _uses(self, feature: str, percent: int) -> bool:
        return feature in self._features and self._dice.chance(percent)

    def _times(self, feature: str, most: int) -> int:
        return self._dice.between(1, most) if feature in self._features else 0

    def _add(self, second: int, action: Action) -> None:
        self._steps.append(Step(at_us=second * SECOND, action=action))

    def _cores(self, *choices: int) -> Resources:
        return {CPU: self._dice.among(choices) * MILLI}

    def _capacity(self) -> Resources:
        capacity = self._cores(1, 2, 2, 4, 4, 6)
        if "resources" in self._features:
            capacity[MEMORY] = self._dice.one_of(2, 4, 8) * GIB
            capacity |= {GPU: 2 * MILLI} if self._dice.chance(50) else {}
        return capacity

    def _join(self, node: str) -> model.NodeJoins:
        return model.NodeJoins(
            node=node,
            capacity=self._capacity(),
            labels=FAST if self._uses("ties", 50) else {},
            lifetime_us=self._dice.seconds(40, 90) if self._uses("lifetimes", 25) else None,
        )

    def _config(self) -> Config:
        dice = self._dice
        pools = ["p", *dice.some(["q"], 40)] if self._uses("pools", 90) or not self._nodes else []
        queues = [name for name in self._queues if name != "b" or dice.chance(85)]
        return Config(
            queues={name: self._queue(name) for name in queues},
            policy=dice.among(get_args(Policy)),
            placement=dice.one_of("pack", "spread"),
            pools={name: self._pool() for name in pools},
            start_timeout_us=dice.seconds(15, 60),
            max_start_failures=dice.one_of(2, 5),
            node_timeout_us=dice.seconds(18, 30, 30, 30),
        )

    def _queue(self, name: str) -> QueueConfig:
        """The amounts are such that every guarantee fits under every max above it."""
        dice, has_children = self._dice, name == "a"
        fields: dict[str, Any] = {"preempt_after_us": dice.seconds(0, 0, 3, 10)}
        if self._uses("priorities", 75):
            fields["preempt_lower_priority"] = True
        if self._uses("queues", 60):
            fields["guaranteed"] = self._cores(4) if has_children else self._cores(1, 2)
        if self._uses("limits", 50):
            fields["max"] = self._cores(4, 6) if has_children else self._cores(2, 3, 4)
            fields["enforce_max_after_us"] = dice.one_of(None, 0, 5 * SECOND)
        if self._uses("limits", 20):
            fields[dice.one_of("max_running", "user_max_running")] = dice.between(1, 3)
        if self._uses("limits", 15):
            fields["user_max"] = self._cores(2, 4)
        if self._uses("limits", 25):
            fields["fair_users"] = True
        return QueueConfig(**fields)

    def _pool(self) -> PoolConfig:
        dice = self._dice
        return PoolConfig(
            provider="simulated",
            capacity=self._capacity(),
            labels=FAST if self._uses("ties", 50) else {},
            price_micro=dice.between(1, 3) * 1_000_000,
            max_nodes=dice.one_of(1, 1, 2, 3),
            boot_time_us=dice.seconds(0, 5, 20),
            boot_timeout_us=dice.seconds(30, 45),
            idle_timeout_us=dice.seconds(0, 5, 20),
            lifetime_us=dice.seconds(40, 90) if self._uses("lifetimes", 50) else None,
        )

    def _submit(self, second: int, name: str) -> None:
        dice, spec = self._dice, self._job(name)
        if self._uses("endless", 25):
            spec = replace(spec, fake=replace(spec.fake or Fake(), duration_us=None))
            self._add(second + dice.between(20, 70), inputs.Cancel(jobs=[name]))
        self._add(second, model.submission(spec, user=dice.among(USERS)))
        self._jobs.append((second, name))

    def _job(self, name: str) -> JobSpec:
        dice = self._dice
        fields: dict[str, Any] = {"resources": self._cores(1, 1, 1, 2, 2, 4)}
        if self._uses("resources", 50):
            fields["resources"] |= dice.one_of({MEMORY: GIB}, {MEMORY: 2 * GIB}, {GPU: MILLI})
        if self._uses("priorities", 60):
            fields["priority"] = dice.between(-1, 3)
        if self._uses("priorities", 10):
            fields["preemptible"] = False
        if self._uses("gangs", 35):
            fields["count"] = dice.between(2, 3)
        if self._uses("arrays", 20):
            fields["array"] = ArraySpec(ranges=[(0, dice.between(0, 3), 1)])
        if self._jobs and self._uses("dependencies", 35):
            fields["after"] = sorted({dice.among(self._jobs)[1] for _ in range(2)})
        if self._uses("failures", 50):
            fields |= {"retries": dice.between(1, 2), "backoff_us": dice.seconds(0, 1, 5)}
        if self._uses("time-limits", 70):
            fields["time_limit_us"] = dice.seconds(5, 10, 20, 40)
        if self._uses("ties", 20):
            fields |= {"node": dice.among(self._nodes)} if self._nodes else {}
        elif self._uses("ties", 20):
            fields["labels"] = FAST
        if self._uses("on-disconnect", 90):
            fields["on_disconnect"] = dice.one_of("wait", "replace", "stop", "stop")
        fake = Fake(
            duration_us=dice.seconds(0, 1, 2, 5, 5, 10, 10, 20, 20, 60),
            exit_code=3 if self._uses("failures", 30) else 0,
            start_delay_us=dice.seconds(1, 2, 5, 10, 20) if self._uses("slow-starts", 60) else 0,
            stop_delay_us=dice.seconds(0, 1, 5, 30),
        )
        queue, grace_us = dice.among(self._queues), dice.seconds(0, 2, 10, 10)
        return JobSpec(name=name, queue=queue, grace_us=grace_us, fake=fake, **fields)

    def _control_job(self) -> None:
        dice = self._dice
        submitted, name = dice.among(self._jobs)
        second, jobs = submitted + dice.one_of(0, 1, 2, 5, 10, 20), [name]
        match dice.one_of("cancel", "hold", "priority"):
            case "cancel":
                self._add(second, inputs.Cancel(jobs=jobs))
            case "hold":
                self._add(second, inputs.Hold(jobs=jobs))
                self._add(second + dice.between(0, 20), inputs.Resume(jobs=jobs))
            case _:
                self._add(second, inputs.Reprioritize(jobs=jobs, priority=dice.between(-1, 4)))

    def _control_node(self, node: str) -> None:
        dice = self._dice
        second = dice.between(1, LAST_SUBMISSION_S)
        changes: list[Action] = [
            inputs.HoldNode(node=node),
            inputs.DrainNode(node=node, within_us=dice.one_of(None, 0, 5 * SECOND)),
            inputs.RemoveNode(node=node),
            inputs.RemoveNode(node=node, force=dice.chance(60)),
        ]
        change = dice.among(changes)
        self._add(second, change)
        later = second + dice.one_of(0, 1, 5, 15, 30)
        if not isinstance(change, inputs.RemoveNode):
            self._add(later, inputs.ResumeNode(node=node))
        elif node in self._nodes and dice.chance(80):
            self._add(later, self._join(node))
