"""`rota queues`."""

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_table
from rota.cli.support.requests import ask
from rota.client import Client
from rota_events.model.resources import describe
from rota_events.protocol.views import QueueView

HEADER = ("QUEUE", "STATE", "RUNNING", "QUEUED", "ALLOCATED", "GUARANTEED", "MAX")


def queues(json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """List the queues, with their usage and limits."""
    views = ask(folder, url, Client.queues)
    if json:
        print_json(views)
    else:
        print_table(HEADER, map(row, views))


def row(view: QueueView) -> tuple[object, ...]:
    return (
        view.queue,
        view.state,
        view.running,
        view.queued,
        describe(view.allocated),
        describe(view.guaranteed),
        describe(view.max) if view.max else "none",
    )
