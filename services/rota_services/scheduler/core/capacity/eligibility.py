"""Says which nodes and pools could hold a job at all, however busy they are now."""

from collections.abc import Mapping

from msgspec.structs import replace

from rota_events.errors import did_you_mean
from rota_events.files.units import STORED_AS
from rota_events.model.capabilities import (
    PODS_LABEL,
    TAINTS_LABEL,
    outside_queue,
    pods_on,
    runs_images,
)
from rota_events.model.resources import copies, describe, describe_amount, is_share
from rota_events.state import State
from rota_events.state.entities import Job, Node, Pool
from rota_events.state.waiting import Shape, shape_of
from rota_events.times import describe_duration
from rota_services.scheduler.core.capacity.limits import limits_of

NEEDS_NEWER_ROTA = (
    "would need a newer Rota than 0.1.0, as a notice, a terminal, `script`, `output`, `error`,"
    " `env_file` and `signal` do"
)


def suits(shape: Shape, node: Node) -> bool:
    """Return whether labels, pin and back end allow the job on the node. Capacity is ignored."""
    if shape.test != node.test or (shape.node and shape.node != node.name):
        return False
    if (shape.direct and outside_queue(node.labels)) or (shape.recent and node.outdated):
        return False
    if PODS_LABEL in node.labels and (shape.supervised or not (shape.image or shape.test)):
        return False
    if (
        TAINTS_LABEL in node.labels
        and (TAINTS_LABEL, node.labels[TAINTS_LABEL]) not in shape.labels
    ):
        return False
    return not (shape.labels or shape.image) or _has_labels(shape, node.labels)


def why_node_refuses(job: Job, node: Node) -> str:
    """Return why a node that runs pods, has taints or is outdated does not take the job, or "".

    The words follow the node's name.
    """
    spec, taints = job.spec, node.labels.get(TAINTS_LABEL)
    if node.outdated and spec.needs_recent_node:
        return NEEDS_NEWER_ROTA
    if system := pods_on(node.labels):
        for asked, what in (
            (spec.terminal, "a terminal"),
            (is_share(job.resources), "a share of a GPU"),
            (spec.on_disconnect == "stop", "`on_disconnect: stop`"),
        ):
            if asked:
                return f"would need a back end other than {system}, as {what} needs"
        if not (spec.image or job.test):
            return f"is on {system}, and runs only jobs that have an `image`"
    if taints and spec.labels.get(TAINTS_LABEL) != taints:
        return f"is tainted, and takes only jobs with the label {TAINTS_LABEL}={taints}"
    return ""


def _has_labels(shape: Shape, labels: Mapping[str, str]) -> bool:
    if shape.image and not runs_images(labels):
        return False
    return all(labels.get(key) == value for key, value in shape.labels)


def would_outlast(job: Job, node: Node, now_us: int) -> bool:
    """Return whether the job's time limit runs past the end of the node's lifetime."""
    return node.ends_us is not None and now_us + (job.spec.time_limit_us or 0) > node.ends_us


def members_on_new_node(job: Job, shape: Shape, pool: Pool) -> int:
    """Return how many of the job's members one of the pool's nodes would hold."""
    config = pool.config
    if pool.dropped or shape.node or shape.test != config.test:
        return 0
    if config.lifetime_us is not None and (job.spec.time_limit_us or 0) > config.lifetime_us:
        return 0
    return copies(job.resources, config.capacity, job.most_per_node) * _has_labels(
        shape, config.labels
    )


def members_in_pools(state: State, job: Job, shape: Shape) -> int:
    """Return how many of the job's members all pools would hold at their `max_nodes`."""
    return sum(
        members_on_new_node(job, shape, pool) * pool.config.max_nodes
        for pool in state.pools.values()
    )


def nodes_to_avoid(state: State, job: Job, now_us: int) -> list[str]:
    """Return the nodes where the job failed to start, so long as the other nodes could hold it."""
    if not job.failed_on:
        return []
    shape, wanted = shape_of(job), job.count
    for node in state.nodes.values():
        usable = node.in_service and not would_outlast(job, node, now_us)
        if usable and node.name not in job.failed_on and suits(shape, node):
            wanted -= copies(job.resources, node.capacity, min(wanted, job.most_per_node))
            if not wanted:
                return job.failed_on
    return []


def avoidances(state: State, job: Job, now_us: int) -> list[list[str]]:
    """Return sets of nodes to keep the job off, to be tried in turn until it has room.

    A retry would rather leave the nodes on which it has failed, but does not wait in order to.
    """
    always = nodes_to_avoid(state, job, now_us)
    if not job.tried_on:
        return [always]
    return [always + job.tried_on, always + job.tried_on[-1:], always]


def never_fits(state: State, job: Job) -> str:
    """Return why the job cannot start until the cluster or its configuration changes, or ""."""
    for limit in limits_of(state, job):
        if limit.max_running == 0:
            return f"{limit} may run no jobs"
        if limit.never_admits(job):
            need = describe(limit.bounded(job))
            return f"it needs {need}, and the max of {limit} is {describe(limit.max)}"
    shape = state.waiting.shape_of(job)
    room = members_in_pools(state, job, shape) if state.pools else 0
    suitable = []
    for node in state.nodes.values():
        if room >= job.count:
            return ""
        if node.mode != "leaving" and suits(shape, node):
            suitable.append(node)
            pool = state.pools.get(node.pool)
            counted = pool and members_on_new_node(job, shape, pool)
            room += 0 if counted else copies(job.resources, node.capacity, job.most_per_node)
    if room >= job.count:
        return ""
    if room:
        apart = ", with one on each" if job.spec.one_per_node else ""
        return f"the nodes could hold only {room} of its {job.count} members at once{apart}"
    if job.spec.node and job.spec.node not in state.nodes:
        return f"it is tied to {job.spec.node}, and no such node has joined"
    if lack := _what_nodes_lack(state, job, suitable):
        return f"no node could ever hold it: {lack}"
    pools = any(pool.config.test == job.test for pool in state.pools.values())
    return "the cluster has no node" + (", and no pool's type fits it" if pools else "")


def _misspelt(resource: str, nodes: list[Node]) -> str:
    """Return a hint at the resource that was probably meant, or ""."""
    if resource in STORED_AS.values():
        return ""
    if resource in STORED_AS:  # Only the Python client can send a file's name for it.
        return f" (did you mean {STORED_AS[resource]!r}?)"
    offered = {name for node in nodes for name in node.capacity} - {resource, *STORED_AS.values()}
    return did_you_mean(resource, [*STORED_AS, *sorted(offered)])


def _what_nodes_lack(state: State, job: Job, suitable: list[Node]) -> str:
    """Return what the job needs that no node has, or "" if there is no node to compare with."""
    spec = job.spec
    unlimited = replace(job, spec=replace(spec, time_limit_us=None))
    for name, pool in sorted(state.pools.items()):
        if pool.config.max_nodes and members_on_new_node(unlimited, shape_of(job), pool):
            lifetime = describe_duration(pool.config.lifetime_us or 0)
            return f"its time limit is over the lifetime of pool {name}'s nodes, {lifetime}"
    if not suitable:
        for name, node in sorted(state.nodes.items()):
            asked = node.test == job.test and spec.node in ("", name)
            if asked and _has_labels(shape_of(job), node.labels) and why_node_refuses(job, node):
                return f"{name} {why_node_refuses(job, node)}"
        wants = [f"the label {key}={value}" for key, value in sorted(spec.labels.items())]
        wants += ["a container runtime"] if spec.image else []
        outside = {outside_queue(node.labels) for node in state.nodes.values()} - {""}
        if shape_of(job).direct and outside:
            names = " or ".join(sorted(outside))
            what = "a gang or `on_disconnect: stop`"
            what = "a share of a GPU" if is_share(job.resources) else what
            what = "a terminal" if spec.terminal else what
            wants += [f"a back end other than {names}, as {what} needs"]
        if wants and any(node.test == job.test for node in state.nodes.values()):
            return f"none has {' and '.join(wants)}"
        return ""
    for name, need in sorted(job.resources.items()):
        most = max(node.capacity.get(name, 0) for node in suitable)
        if need > most:
            needs = f"it needs {describe_amount(name, need)}"
            if not most:
                return f"{needs}, and none has any{_misspelt(name, suitable)}"
            return f"{needs}, and the most on any node is {describe_amount(name, most)}"
    return f"none has all of {describe(job.resources)}"
