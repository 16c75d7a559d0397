"""`rota nodes` and `rota queues`."""

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_table
from rota.cli.support.requests import ask
from rota.client import Client
from rota_events.model.resources import describe
from rota_events.protocol.views import NodeView, QueueView

NODE_COLUMNS = ("NODE", "STATE", "CAPACITY", "ALLOCATED", "JOBS", "POOL", "LABELS", "REASON")


def nodes(json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """List the nodes, with each one's state, its capacity and what is allocated on it."""
    views = ask(folder, url, Client.nodes)
    if json:
        print_json(views)
    else:
        print_table(NODE_COLUMNS, map(node_row, views))


def node_row(view: NodeView) -> tuple[object, ...]:
    return (
        view.node,
        f"{view.state} (test)" if view.test else view.state,
        describe(view.capacity),
        describe(view.allocated),
        len(view.jobs),
        view.pool or "",
        ",".join(f"{name}={value}" for name, value in sorted(view.labels.items())),
        view.reason,
    )


QUEUE_COLUMNS = ("QUEUE", "STATE", "RUNNING", "QUEUED", "ALLOCATED", "GUARANTEED", "MAX")


def queues(json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """List the queues, with each one's jobs, usage and limits.

    GUARANTEED is what a queue may take back from other queues by preemption. MAX is the most that
    its jobs may use at once.
    """
    views = ask(folder, url, Client.queues)
    if json:
        print_json(views)
    else:
        print_table(QUEUE_COLUMNS, map(queue_row, views))


def queue_row(view: QueueView) -> tuple[object, ...]:
    return (
        view.queue,
        view.state,
        view.running,
        view.queued,
        describe(view.allocated),
        describe(view.guaranteed),
        describe(view.max) if view.max else "none",
    )
