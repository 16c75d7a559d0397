"""`rota nodes`."""

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_table
from rota.cli.support.requests import ask
from rota.client import Client
from rota_events.model.resources import describe
from rota_events.protocol.views import NodeView

HEADER = ("NODE", "STATE", "CAPACITY", "ALLOCATED", "JOBS", "POOL", "LABELS", "REASON")


def nodes(json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """List the nodes, and what is allocated on each."""
    views = ask(folder, url, Client.nodes)
    if json:
        print_json(views)
    else:
        print_table(HEADER, map(row, views))


def row(view: NodeView) -> tuple[object, ...]:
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
