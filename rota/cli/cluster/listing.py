"""`rota nodes` and `rota queues`."""

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_note, print_table
from rota.cli.support.requests import ask
from rota.cli.support.rows import NODE_COLUMNS, QUEUE_COLUMNS, node_row, queue_row
from rota.client import Client
from rota_events.model.capabilities import ignores_memory_limits


def nodes(json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """List the nodes, with each one's state, its capacity and what is allocated on it.

    VERSION is that of the Rota which the node runs. It is blank for a node of Rota 0.1.0.
    A note names any node that cannot enforce memory limits. Outside a container, no node keeps a
    job from using more cores than it asked for.
    """
    views = ask(folder, url, Client.nodes)
    if json:
        print_json(views)
    else:
        rows = ((*row[:-1], view.version, row[-1]) for view in views for row in [node_row(view)])
        print_table((*NODE_COLUMNS[:-1], "VERSION", NODE_COLUMNS[-1]), rows)
    if lax := [view.node for view in views if ignores_memory_limits(view.labels)]:
        more = f" and {len(lax) - 1} more" if lax[1:] else ""
        print_note(f"memory limits are not enforced outside containers on node {lax[0]}{more}")


def queues(json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """List the queues, with each one's jobs, usage and limits.

    GUARANTEED is what a queue may take back from other queues by preemption. MAX is the most that
    its jobs may use at once. PAST USAGE is an average in which usage fades with the configured
    half_life. The queue that has used least, past and present together, is served first.
    """
    views = ask(folder, url, Client.queues)
    if json:
        print_json(views)
    else:
        print_table(QUEUE_COLUMNS, map(queue_row, views))
