"""`rota replay --decide`: makes a log's decisions again, and prints the first that differs."""

import gc

import msgspec
import typer

from rota.cli.support.output import plain, print_json, print_note
from rota_events.errors import BadInput
from rota_events.facts import Fact
from rota_events.log.source import Source
from rota_events.times import rfc3339
from rota_replay.inspect.decide import decide_again, explain_version
from rota_replay.wording import describe_event

INPUTS_SHOWN = 10


def report_redecision(source: Source, json: bool) -> None:
    """Make the log's decisions again, and exit with the status of the result."""
    gc.enable()
    # An export that was edited to try something out is still worth deciding on.
    damage: list[BadInput] = []
    links = source.links(damage.append)
    redecision = decide_again((each.record for each in links), source.name)
    records, facts, difference, version, unchecked = redecision
    totals = {"records": records, "facts": facts, "unchecked": sum(unchecked.values())}
    for policy, count in unchecked.items():
        print_note(
            f"{count:,} records were decided with the policy {policy}, and are not checked. If you "
            f"have its code and trust it, give --load-policy {policy}"
        )
    if damage:
        print_note(str(damage[0]))
    if difference is None:
        if json:
            print_json({"same": True, **totals, "difference": None})
        else:
            rest = f" The other {totals['unchecked']:,} are not checked." if unchecked else ""
            print(f"Same decisions: {facts:,} facts in {records:,} records.{rest}")
        raise typer.Exit(damage[0].exit_status if damage else 0)
    seq, record, recorded, decided = difference
    at = rfc3339(record.at_us)
    if json:
        place = {"seq": seq, "record": record.number, "at": at, "inputs": record.inputs}
        sides = place | {"recorded": recorded, "decided": decided, "version": version}
        sides["note"] = explain_version(version)
        print_json({"same": False, **totals, "difference": sides})
    else:
        print(f"Decisions differ at seq {seq} (record {record.number}, {at}).")
        for each in record.inputs[:INPUTS_SHOWN]:
            print(f"  input     {plain(describe_event(each))}")
        if len(record.inputs) > INPUTS_SHOWN:
            print(f"            and {len(record.inputs) - INPUTS_SHOWN:,} more (see --json)")
        print(f"  recorded  {_whole(recorded)}\n  decided   {_whole(decided)}")
        if note := explain_version(version):
            print(note)
    raise typer.Exit(1)


def _whole(fact: Fact | None) -> str:
    return plain(msgspec.json.encode(fact).decode()) if fact else "no further fact"
