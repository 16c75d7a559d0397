"""Says what a node's back end can do, from the labels that the log holds for the node.

A back end states its `Capabilities`, and its node joins with their labels. Everything else asks
the functions here, and so knows no back end by name. Labels carry them so that a pool can promise
them for nodes that do not exist yet.
"""

from collections.abc import Mapping

from rota_events.model.spec import Value

CONTAINERS_LABEL = "containers"
"""Marks a node that can run images. Its value names the container runtime."""

OUTSIDE_QUEUE_LABEL = "rota/outside-queue"
"""Marks a node that hands its jobs to another scheduler's queue. Its value names that scheduler."""

SLURM_LABEL = "slurm"
"""Stands for `OUTSIDE_QUEUE_LABEL` with the value `SLURM`. Stored logs and users' jobs have it."""

SLURM = "Slurm"

UNENFORCED_LABEL = "rota/unenforced"
"""Marks a node that cannot hold jobs outside containers to their memory limits."""

PODS_LABEL = "rota/pods"
"""Marks a node whose jobs all run as pods. Its value names the system that runs them."""

TAINTS_LABEL = "rota/taints"
"""Marks a node that takes only the jobs which ask for this very label."""

CAPABILITY_LABELS = (
    *(CONTAINERS_LABEL, OUTSIDE_QUEUE_LABEL, SLURM_LABEL, UNENFORCED_LABEL),
    *(PODS_LABEL, TAINTS_LABEL),
)


class Capabilities(Value, frozen=True, kw_only=True):
    """What a back end can do. By default it starts and stops plain commands when Rota says so."""

    container_runtime: str = ""
    """The name of what runs its images, if it can run any."""

    outside_queue: str = ""
    """The name, as messages should give it, of the scheduler that it hands its jobs to, if any."""

    ignores_memory_limits: bool = False
    """Whether a job outside a container can use more memory than it asked for."""

    pods_on: str = ""
    """The name, as messages should give it, of the system that runs its jobs as pods, if any."""

    def as_labels(self) -> dict[str, str]:
        """Return the labels that state these capabilities in the log."""
        labels = {CONTAINERS_LABEL: self.container_runtime} if self.container_runtime else {}
        if self.outside_queue == SLURM:
            labels[SLURM_LABEL] = "true"
        elif self.outside_queue:
            labels[OUTSIDE_QUEUE_LABEL] = self.outside_queue
        if self.ignores_memory_limits:
            labels[UNENFORCED_LABEL] = "memory"
        if self.pods_on:
            labels[PODS_LABEL] = self.pods_on
        return labels


def runs_images(labels: Mapping[str, str]) -> bool:
    """Return whether a node with these labels can run a job that has an `image`."""
    return CONTAINERS_LABEL in labels


def ignores_memory_limits(labels: Mapping[str, str]) -> bool:
    """Return whether a node with these labels lets a job use more memory than it asked for."""
    return UNENFORCED_LABEL in labels


def pods_on(labels: Mapping[str, str]) -> str:
    """Return the name of the system that runs the jobs of a node with these labels as pods, or "".

    Such a node runs only jobs that have an `image`. Nothing of Rota's runs beside them, so none can
    have a terminal, `on_disconnect: stop` or a share of a GPU.
    """
    return labels.get(PODS_LABEL, "")


def outside_queue(labels: Mapping[str, str]) -> str:
    """Return the name of the scheduler that a node with these labels hands its jobs to, or "".

    Such a node cannot start or stop work at the moment that Rota chooses. So it gets no gang, and
    no job with `on_disconnect: stop`. Nor does Rota choose its devices, so it gets no GPU share.
    Its jobs run on other machines than its node-manager, so none of them can have a terminal.
    """
    return SLURM if SLURM_LABEL in labels else labels.get(OUTSIDE_QUEUE_LABEL, "")
