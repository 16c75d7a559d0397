"""Defines what the core is told of Kubernetes's pods and nodes."""

from rota_events.model.resources import Resources
from rota_events.model.spec import Value


class ContainerExit(Value, frozen=True, kw_only=True):
    """How the job's container ended. Its times are by the kubelet's clock."""

    code: int
    reason: str = ""
    message: str = ""
    started_us: int = 0
    finished_us: int = 0


class PodView(Value, frozen=True, kw_only=True):
    """One pod, of any owner.

    `owner` is its label of that name, if it is in the node-manager's namespace. It is `finished`
    once its phase is final, from when it takes no room. `reason` and `message` are the pod's own,
    and `waiting` has those of a container that cannot start. `deleted_us` is when its deletion was
    asked for, and `disruption` is what Kubernetes gives as the cause of an eviction.
    """

    uid: str
    name: str
    owner: str = ""
    bound: bool = True
    requests: Resources = {}
    finished: bool = False
    reason: str = ""
    message: str = ""
    waiting: tuple[str, str] | None = None
    running: bool = False
    exit: ContainerExit | None = None
    deleted_us: int | None = None
    disruption: str = ""


class ObservedNode(Value, frozen=True, kw_only=True):
    """One node. `trouble` says why it can start no pod, and `withdrawn` why it is to leave.

    `taints` are those that the pod template does not tolerate, as KEY or KEY=VALUE. A node is
    `deleted` if Kubernetes no longer has it.
    """

    name: str
    allocatable: Resources = {}
    most_pods: int = 110
    labels: dict[str, str] = {}
    taints: list[str] = []
    address: str = ""
    trouble: str = ""
    withdrawn: str = ""
    deleted: bool = False


class PodChanged(Value, frozen=True):
    """An event of the watch that follows the last list. If the pod is `gone`, this was its end."""

    pod: PodView
    gone: bool = False


class WatchEnded(Value, frozen=True):
    """The watch has broken or expired, so changes may be missed until the next list."""
