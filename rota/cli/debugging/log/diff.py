"""`rota log diff`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rota.cli.support.local_time import local_rfc3339
from rota.cli.support.log_source import (
    open_log,
)
from rota.cli.support.options import Json
from rota.cli.support.output import print_json, print_table
from rota_events.errors import BadInput
from rota_events.times import SECOND, describe_duration, rfc3339

if TYPE_CHECKING:
    from rota_replay.inspect.alignment import DescribedFact

DIFFERENCES_SHOWN = 20


def diff(
    first: Annotated[str, typer.Argument(metavar="A", help="A log, in any format.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The log to compare it with.")],
    json: Json = False,
) -> None:
    """Align two logs, and show where they part. The exit status is 1 if they differ.

    Jobs are matched by name. Ids, times and harmless reorderings do not count as differences.
    """
    from rota_replay.inspect.alignment import align, describe_facts

    if first == second == "-":
        raise BadInput("only one of the two logs can come from standard input")
    sides = []
    for log in (first, second):
        with open_log(log, None, None) as source:
            sides.append(list(describe_facts(source.entries())))
    same, reordered, drift_us, mismatches = align(*sides)
    if json:
        totals = {"matched": same, "reordered": reordered, "drift_seconds": drift_us / SECOND}
        found = [{"a": _side(each.first), "b": _side(each.second)} for each in mismatches]
        print_json({"same": not mismatches, **totals, "differences": found})
    else:
        print(
            f"The logs {'differ' if mismatches else 'agree'}. Of {len(sides[0]):,} facts in A and "
            f"{len(sides[1]):,} in B, {same:,} match"
            + (f", {reordered:,} of them in a harmlessly different order." if reordered else ".")
        )
        if drift_us:
            print(f"Their times drift apart by up to {describe_duration(drift_us)}.")
        if mismatches:
            rows = (_difference_row(a, b) for _, a, b in mismatches[:DIFFERENCES_SHOWN])
            print_table(("DIFFERENCE", "SEQ IN A", "SEQ IN B", "TIME", "FACT"), rows)
        if len(mismatches) > DIFFERENCES_SHOWN:
            print(f"and {len(mismatches) - DIFFERENCES_SHOWN:,} more (see --json)")
    raise typer.Exit(1 if mismatches else 0)


def _side(fact: "DescribedFact | None") -> dict[str, object] | None:
    if fact is None:
        return None
    return {"seq": fact.entry.seq, "at": rfc3339(fact.entry.at_us), "fact": fact.text}


def _difference_row(a: "DescribedFact | None", b: "DescribedFact | None") -> list[object]:
    kind = "moved" if a and b else "only in A" if a else "only in B"
    fact = next(filter(None, (a, b)))
    seqs = (each.entry.seq if each else "" for each in (a, b))
    return [kind, *seqs, local_rfc3339(fact.entry.at_us), fact.text]
