"""The parts of a scenario: a configuration, and steps that each have a time and an action.

An action is either a request, exactly as a person would send it to the scheduler, or something that
happens around the scheduler. Its tag is the step's `type` in a file.
"""

from typing import Literal

from msgspec.structs import replace

from rota_events.inputs import AnyRequest, Configure, Submit
from rota_events.model.config import Config
from rota_events.model.resources import Resources
from rota_events.model.spec import JobSpec, Value

Pattern = dict[str, str]
"""Fields that a fact must have, as text. Jobs may be given by name."""

NodeMessage = Literal["join", "report", "heartbeat", "order", "receipt"]
PoolMessage = Literal["pool-order", "pool-report"]
IntakeMessage = Literal["submission", "batch", "answer", "settlement"]
Message = Literal[NodeMessage, PoolMessage, IntakeMessage]
ProviderError = Literal["quota", "capacity", "rate-limit", "error", "error-yet-made", "never-boots"]
Worker = Literal["scheduler", "queue-watcher"]


class Event(Value, frozen=True, kw_only=True, tag_field="type"):
    """The base of the actions that are not requests."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class NodeEvent(Event, frozen=True, kw_only=True):
    node: str


class NodeJoins(NodeEvent, frozen=True, kw_only=True, tag="node.join"):
    """A node joins. If it is already there, or silent, or removed, a new node-manager starts.

    With `takes_ahead`, short tasks may be sent ahead to it, as to a node that runs processes.
    """

    capacity: Resources
    labels: dict[str, str] = {}
    lifetime_us: int | None = None
    takes_ahead: bool = False


class NodeResizes(NodeEvent, frozen=True, kw_only=True, tag="node.resize"):
    """The node's capacity changes, and so do its labels if they are given."""

    capacity: Resources
    labels: dict[str, str] | None = None


class NodeFallsSilent(NodeEvent, frozen=True, kw_only=True, tag="node.lose"):
    """No message reaches or leaves the node. Its work goes on."""


class NodeReturns(NodeEvent, frozen=True, kw_only=True, tag="node.return"):
    """Messages reach and leave a silent node again."""


class NodeRestarts(NodeEvent, frozen=True, kw_only=True, tag="node.restart"):
    """The node-manager dies and starts again. The node's work goes on meanwhile."""

    down_for_us: int = 0


class NodeReboots(NodeEvent, frozen=True, kw_only=True, tag="node.reboot"):
    """The node-manager and its work die together. With `wiped`, its folder is deleted too."""

    down_for_us: int = 0
    wiped: bool = False


class NodePauses(NodeEvent, frozen=True, kw_only=True, tag="node.pause"):
    """The node-manager is frozen. Its work goes on, and its messages wait for it."""

    for_us: int


class NodeDrifts(NodeEvent, frozen=True, kw_only=True, tag="node.drift"):
    """From now on the node's clock runs at this percentage of true speed."""

    speed: int


class NodeIsPolled(NodeEvent, frozen=True, kw_only=True, tag="node.poll"):
    """A look at the node begins now, and its result arrives after `takes_us`."""

    takes_us: int = 0
    ok: bool = True


class Falters(NodeEvent, frozen=True, kw_only=True):
    """For a time, polls and calls take up to `by_us`, and this percentage of them fail."""

    for_us: int
    by_us: int = 0
    failing: int = 0
    seed: int = 0


class SlurmFalters(Falters, frozen=True, kw_only=True, tag="slurm.falter"):
    """The Slurm behind the node falters."""


class KubernetesFalters(Falters, frozen=True, kw_only=True, tag="kubernetes.falter"):
    """The API server falters, and its watches lag and break."""


class StrangerArrives(NodeEvent, frozen=True, kw_only=True, tag="kubernetes.occupy"):
    """Somebody else's pod takes this room for a time, if the kubelet finds that it fits."""

    capacity: Resources
    for_us: int


class PodsAreEvicted(NodeEvent, frozen=True, kw_only=True, tag="kubernetes.evict"):
    """Kubernetes evicts all of Rota's pods from the node."""


class NodeIsCordoned(NodeEvent, frozen=True, kw_only=True, tag="kubernetes.cordon"):
    """For a time, the Kubernetes node is cordoned, or even `deleted`."""

    for_us: int
    deleted: bool = False


KubernetesEvent = KubernetesFalters | StrangerArrives | PodsAreEvicted | NodeIsCordoned


class StartsFail(NodeEvent, frozen=True, kw_only=True, tag="node.fail_starts"):
    """The next `times` starts on the node fail."""

    times: int = 1


class JobExits(Event, frozen=True, kw_only=True, tag="job.exit"):
    """The job's running processes exit now, by themselves."""

    name: str
    exit_code: int = 0


class JobIsEvicted(Event, frozen=True, kw_only=True, tag="job.evict"):
    """The system behind the job's node takes its room away at once, or refuses to start it."""

    name: str


class JobVanishes(Event, frozen=True, kw_only=True, tag="job.vanish"):
    """The job's running processes are gone, and their exit status is unknown."""

    name: str


class MessageFault(Event, frozen=True, kw_only=True):
    """A fault of the next `times` such messages to or from `node`, or any node if it is empty."""

    message: Message
    node: str = ""
    times: int = 1


class Drop(MessageFault, frozen=True, kw_only=True, tag="message.drop"):
    """The messages are lost."""


class Delay(MessageFault, frozen=True, kw_only=True, tag="message.delay"):
    """The messages arrive late, by `by_us`."""

    by_us: int


class Repeat(MessageFault, frozen=True, kw_only=True, tag="message.repeat"):
    """The messages arrive a second time, after `by_us`."""

    by_us: int = 0


class Storm(Event, frozen=True, kw_only=True, tag="message.storm"):
    """For a time, these percentages of messages are lost, repeated, or late by up to `by_us`."""

    for_us: int
    node: str = ""
    drop: int = 0
    repeat: int = 0
    delay: int = 0
    by_us: int = 0
    seed: int = 0


class ProviderFails(Event, frozen=True, kw_only=True, tag="provider.fail"):
    """The next `times` requests for a node of `pool` fail, or of any pool if it is empty."""

    error: ProviderError
    pool: str = ""
    times: int = 1
    retry_after_us: int | None = None


class ProviderQuota(Event, frozen=True, kw_only=True, tag="provider.quota"):
    """From now on the provider holds at most this many `nodes` in all, or any number if None."""

    nodes: int | None = None


class Simulated(Event, frozen=True, kw_only=True):
    """The base of the actions that need control of the workers, which only a simulation has."""


class Crash(Simulated, frozen=True, kw_only=True, tag="worker.crash"):
    """The worker loses all that is not in the log, and starts again."""

    worker: Worker = "scheduler"
    down_for_us: int = 0


class Pause(Simulated, frozen=True, kw_only=True, tag="worker.pause"):
    """The worker is frozen, and its messages wait for it."""

    for_us: int
    worker: Worker = "scheduler"


class Outage(Simulated, frozen=True, kw_only=True, tag="bus.outage"):
    """No message arrives, and the scheduler knows that it is cut off."""

    for_us: int


class ClockJumps(Simulated, frozen=True, kw_only=True, tag="clock.jump"):
    """The scheduler's wall clock is set forward, or `back`."""

    by_us: int
    back: bool = False


class AppendIsSlow(Simulated, frozen=True, kw_only=True, tag="append.delay"):
    """The next record takes `by_us` to commit, and is stored even if its scheduler dies first."""

    by_us: int


class AppendFails(Simulated, frozen=True, kw_only=True, tag="append.fail"):
    """The scheduler never learns whether its next record was `stored`, and restarts from
    the log.
    """

    stored: bool = False
    down_for_us: int = 0


class Reclaim(Simulated, frozen=True, kw_only=True, tag="provider.reclaim"):
    """The provider takes a machine back, and reports that until it is in the log."""

    node: str


class NodeIsCloned(Simulated, frozen=True, kw_only=True, tag="node.clone"):
    """A second machine starts with a copy of the node's identity.

    After `for_us`, whichever of the two does not have the node is switched off.
    """

    node: str
    for_us: int


class LogGoesBack(Simulated, frozen=True, kw_only=True, tag="log.rewind"):
    """The log is copied now, and after `for_us` the scheduler restarts from the copy.

    No request is answered meanwhile, and providers wait, so only the nodes remember the
    forgotten records.
    """

    for_us: int


class Reorder(Simulated, frozen=True, kw_only=True, tag="inputs.reorder"):
    """The inputs of one race are taken in another order.

    `race` counts the races of this instant, and `order` numbers the inputs as they arrived. With
    `apart`, each input has a record of its own.
    """

    order: list[int]
    race: int = 1
    apart: bool = False


class Calm(Simulated, frozen=True, kw_only=True, tag="faults.end"):
    """Silences and storms end, and faults that have not taken effect yet never will."""


class Wait(Event, frozen=True, kw_only=True, tag="wait"):
    """Nothing happens. The step only delays the steps that follow it."""


class Expect(Event, frozen=True, kw_only=True, tag="expect"):
    """The `facts` must follow in this order, and none of `never` may.

    Both apply for `within_us`, or else to the end of the run.
    """

    facts: list[Pattern] = []
    never: list[Pattern] = []
    within_us: int | None = None


class Together(Event, frozen=True, kw_only=True, tag="together"):
    """The inputs from these steps reach the scheduler in one record, in this order."""

    steps: list["Step"]


FleetEvent = (
    NodeJoins
    | NodeResizes
    | NodeFallsSilent
    | NodeReturns
    | NodeRestarts
    | NodeReboots
    | NodePauses
    | NodeDrifts
    | NodeIsPolled
    | SlurmFalters
    | KubernetesEvent
    | StartsFail
    | JobExits
    | JobIsEvicted
    | JobVanishes
    | Drop
    | Delay
    | Repeat
    | Storm
    | ProviderFails
    | ProviderQuota
)
ClusterEvent = (
    Crash
    | Pause
    | Outage
    | ClockJumps
    | AppendIsSlow
    | AppendFails
    | Reclaim
    | NodeIsCloned
    | LogGoesBack
    | Reorder
    | Calm
)
Action = AnyRequest | FleetEvent | ClusterEvent | Wait | Expect | Together


class Step(Value, frozen=True, kw_only=True):
    """An action, and when to take it.

    A step without `at_us` follows the one before it, once the cluster has answered that one. The
    step then waits for a fact that matches `when`, and after that for `delay_us`.
    """

    action: Action
    at_us: int | None = None
    when: Pattern | None = None
    delay_us: int = 0
    place: str = ""

    def leaves(self) -> list["Step"]:
        """Return the steps inside a `together`, or else this step alone."""
        return self.action.steps if isinstance(self.action, Together) else [self]


class Scenario(Value, frozen=True, kw_only=True):
    """A configuration and steps.

    With `heartbeats`, a simulation also runs the nodes' heartbeats and leases, and the
    queue-watcher.
    """

    steps: list[Step]
    config: Config | None = None
    heartbeats: bool = False

    def actions(self) -> list[Action]:
        return [leaf.action for step in self.steps for leaf in step.leaves()]

    def configs(self) -> list[Config]:
        """Return the first configuration, if there is one, and each that a step applies."""
        later = [each.config for each in self.actions() if isinstance(each, Configure)]
        return [self.config, *later] if self.config else later

    def with_policy(self, policy: str) -> "Scenario":
        """Return the scenario with this policy in every configuration."""

        def changed(step: Step) -> Step:
            action = step.action
            if isinstance(action, Together):
                return replace(step, action=replace(action, steps=[*map(changed, action.steps)]))
            if isinstance(action, Configure):
                config = replace(action.config, policy=policy)
                return replace(step, action=replace(action, config=config))
            return step

        config = replace(self.config or Config(), policy=policy)
        return replace(self, config=config, steps=[*map(changed, self.steps)])


def submission(*jobs: JobSpec, user: str = "") -> Submit:
    """Return a request that submits the jobs. It gets its real key when it is played."""
    return Submit(jobs=list(jobs), key="unplayed", user=user)


def as_played(request: AnyRequest, key: str) -> AnyRequest:
    """Return the request as it is sent: marked as a test, with `key`, and with simulated pools."""
    if isinstance(request, Submit):
        return replace(request, key=key, test=True)
    if isinstance(request, Configure):
        pools = {
            name: replace(pool, provider="simulated", options={})
            for name, pool in request.config.pools.items()
        }
        return replace(request, config=replace(request.config, pools=pools), test=True)
    return replace(request, test=True)


def refusal(step: Step, reason: str) -> str:
    """Return the message which says that a step's request was refused."""
    return f"{step.place}: {step.action.type} was refused: {reason}".removeprefix(": ")
