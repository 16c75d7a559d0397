"""`rota whatif`."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.log_source import (
    LogArguments,
    LogFormatName,
    ReaderFile,
    open_log,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_table
from rota.cli.support.policies import LoadRecordedPolicy, UsePolicy, load_policies
from rota_events.errors import BadInput
from rota_events.files.config import read_config
from rota_events.files.units import parse_amount
from rota_events.times import describe_seconds
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.whatif import ClusterChange, NewNode, what_if
from rota_replay.whatif.comparison import BeforeAndAfter, ChangedJob, Comparison, WaitStatistics

_NEW_NODE = (
    "amounts such as cpu=8,memory=32Gi, with an optional NAME: in front, or the name of a node in "
    "the log to copy"
)


def whatif(
    log: LogArguments = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A configuration file to use in place of the recorded configuration.",
        ),
    ] = None,
    policy: UsePolicy = None,
    load_policy: LoadRecordedPolicy = None,
    add_node: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help=f"Add a node. Give {_NEW_NODE}. May be repeated."),
    ] = None,
    remove_node: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Leave out this node of the log. May be repeated."),
    ] = None,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Estimate how a log's jobs would have fared with another configuration or other nodes.

    This simulates the recorded jobs with your change, and compares their waits, the preemptions and
    the utilization with those before it. It changes nothing in the cluster.

    \b
    Examples:
      rota whatif --config new.yaml
      rota whatif old.db --add-node cpu=64,memory=256Gi
    """
    if not (config or policy or add_node or remove_node):
        raise BadInput("say what to change: --config, --policy, --add-node or --remove-node")
    change = ClusterChange(
        config=read_config(config) if config else None,
        policy=policy,
        add_nodes=[_new_node(text) for text in add_node or ()],
        remove_nodes=remove_node or [],
    )
    if policy is None:
        load_policies(load_policy, change.config, config)
    else:
        load_policies([*(load_policy or ()), policy], file=config)
    gc.disable()  # A run makes millions of objects and hardly a cycle.
    with open_log(log, folder, url, again=True, format=format, reader=reader) as source:
        comparison = what_if(LogReplayer(source), change)
    (print_json if json else _print)(comparison)


def _new_node(text: str) -> NewNode:
    if not text.strip():
        raise BadInput(f"--add-node takes {_NEW_NODE}")
    if "=" not in text:
        return NewNode(like=text)
    name, _, amounts = text.rpartition(":")
    pairs = (each.partition("=") for each in amounts.split(","))
    try:
        return NewNode(name, dict(parse_amount(key.strip(), value) for key, _, value in pairs))
    except BadInput as error:
        raise BadInput(f"--add-node {text}: {error}") from None


def _span(seconds: float | None) -> str:
    return "never" if seconds is None else describe_seconds(seconds)


def _arrow(before: str, after: str) -> str:
    """Return "before -> after", or the one value if it did not change."""
    return before if before == after else f"{before} -> {after}"


_COLUMNS: dict[str, Callable[[WaitStatistics], str]] = {
    "JOBS": lambda each: f"{each.jobs:,}",
    "STARTED": lambda each: f"{each.started:,}",
    "MEAN WAIT": lambda each: _span(each.mean_wait),
    "MAX WAIT": lambda each: _span(each.max_wait),
    "PREEMPTIONS": lambda each: f"{each.preemptions:,}",
    "UTILIZATION": lambda each: f"{each.utilization:.1%}",
}


def _print(comparison: Comparison) -> None:
    def row(name: str, pair: BeforeAndAfter) -> list[str]:
        return [name, *(_arrow(show(pair.before), show(pair.after)) for show in _COLUMNS.values())]

    rows = [row(*each) for each in comparison.queues.items()]
    print_table(
        ("QUEUE", *_COLUMNS), [*rows, row("(all)", comparison.total)][-1 if len(rows) < 2 else 0 :]
    )
    spans = map(_span, (comparison.makespan_before, comparison.makespan_after))
    print(f"\nFrom the first submission to the last end: {_arrow(*spans)}")
    for title, shifts in (("GAINS MOST", comparison.gains), ("LOSES MOST", comparison.losses)):
        if shifts:
            print()
            print_table((title, "ID", "QUEUE", "WAIT", "ENDS AFTER"), map(_shift, shifts))
    if not comparison.gains and not comparison.losses:
        print("No job starts or ends at another time.")
    print("\nAssumed: a job runs as long on any node, and starts over when preempted.")
    for each in comparison.assumptions:
        print(
            f"Assumed: {plain(each.text)}"
            + (f" ({each.count:,} times)." if each.count > 1 else ".")
        )


def _shift(shift: ChangedJob) -> list[str]:
    wait = _arrow(_span(shift.wait_before), _span(shift.wait_after))
    end = _arrow(_span(shift.end_before), _span(shift.end_after))
    return [shift.name, shift.job, shift.queue, wait, end]
