"""Defines the calls that the core makes. Each but `FollowOutput` gets one `ApiResult`."""

from rota_events.model.spec import Value
from rota_services.node_manager.backends.kubernetes.views import PodView


class ListPods(Value, frozen=True):
    """End the watch, list the node's pods and our unbound ones, and watch on from that list."""

    number: int


class CreatePod(Value, frozen=True):
    """Create the allocation's pod, bound to no node, or find it by its name if it exists."""

    allocation: str
    name: str


class BindPod(Value, frozen=True):
    """Bind this very pod to the node. Only then can it run."""

    namespace: str
    name: str
    uid: str


class DeletePod(Value, frozen=True):
    """Delete this very pod, with the grace that it was made with, and take its finalizer off."""

    namespace: str
    name: str
    uid: str


class FollowOutput(Value, frozen=True):
    """Begin to copy the output of the allocation's pod."""

    allocation: str


class FinishOutput(Value, frozen=True):
    """Copy what is left of that output, as far as it can still be had."""

    allocation: str


PodCall = CreatePod | BindPod | DeletePod | FinishOutput
Call = ListPods | PodCall | FollowOutput


class ApiResult(Value, frozen=True):
    """How a call ended.

    After an `error` it may still take effect, at any later time. With `refused`, the pod can never
    be created as it is. A bind or a delete that finds its pod missing, or dealt with, is no error.
    """

    call: ListPods | PodCall
    uid: str = ""
    pods: list[PodView] = []
    error: str = ""
    refused: bool = False
