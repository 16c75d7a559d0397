"""`rota shrink`: the few facts of a failing log that break a rule."""

from typing import Annotated

import typer

from rota.cli.support.log_source import LogArgument, open_log
from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.output_file import Output, refuse_to_overwrite, save
from rota_events.log.formats.jsonl import fact_lines
from rota_replay.check import load_rules
from rota_replay.transform import shrink as shrinking


def shrink(
    output: Output,
    log: LogArgument = None,
    rule: Annotated[
        str | None, typer.Option(help="The rule to keep broken. Default: the first that is.")
    ] = None,
    keep_related: Annotated[
        bool, typer.Option("--keep-related", help="Keep all the facts that `rota check` cites.")
    ] = False,
    rule_files: RuleFiles = None,
    folder: Dir = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Cut a failing log to a minimal one that breaks the same rule and no other."""
    refuse_to_overwrite(output, log)
    rules = load_rules(rule_files or [])
    with open_log(log, folder, url) as source:
        entries = list(source.entries())
    result = shrinking.shrink(entries, rule, rules, keep_related)
    save(output, b"".join(fact_lines(result.entries)))
    if result.mended:
        lines = ", ".join(map(str, result.mended))
        print_note(f"no cut parts {result.rule} from another rule; added or changed: seq {lines}")
    if result.inseparable:
        others = ", ".join(result.inseparable)
        print_note(f"the result also breaks {others}: no cut that was tried parts the two")
    if as_json:
        counts = {"events": len(entries), "kept": result.kept, "mended": result.mended}
        print_json({"rule": result.rule, **counts, "inseparable": result.inseparable})
    elif output != "-":
        kept = f"{len(result.kept):,} of {len(entries):,} facts"
        print(plain(f"Wrote {output}: {kept}, which break {result.rule}."))
