"""Works out what a Kubernetes node offers to Rota."""

from collections.abc import Iterable, Mapping

from rota_events.model.capabilities import TAINTS_LABEL
from rota_events.model.resources import GPU, MILLI, Resources
from rota_services.node_manager.backends.commands import Offer
from rota_services.node_manager.backends.kubernetes.views import ObservedNode, PodView


def offer_of(
    node: ObservedNode,
    pods: Iterable[PodView],
    charged: Mapping[str, Resources],
    trouble: str,
    idle: bool,
) -> Offer:
    """Return what is allocatable, less what the pods take beyond what the scheduler has `charged`.

    That is by uid. So a pod of ours counts here only for what Kubernetes adds to it, such as a
    sidecar, and the offer does not move as it is created, starts and ends.
    """
    room = dict(node.allocatable)
    for pod in pods:
        if not pod.finished:
            own = charged.get(pod.uid, {})
            for name in pod.requests.keys() & room.keys():
                room[name] -= max(pod.requests[name] - own.get(name, 0), 0)
    return Offer(
        capacity={name: amount for name, amount in room.items() if amount > 0},
        labels=node.labels | ({TAINTS_LABEL: ",".join(node.taints)} if node.taints else {}),
        # The scheduler wants them named. The kubelet chooses the real ones.
        gpus=[str(number) for number in range(node.allocatable.get(GPU, 0) // MILLI)],
        address=node.address,
        closed=node.withdrawn or node.trouble or trouble,
        leaving=node.deleted or (idle and bool(node.withdrawn)),
    )
