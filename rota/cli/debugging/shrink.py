"""`rota shrink`: the few facts of a failing log that break a rule."""

from typing import Annotated

import typer

from rota.cli.support.citing import quoted
from rota.cli.support.log_source import (
    LogArguments,
    LogFormatName,
    ReaderFile,
    open_log,
)
from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.output_file import Output, refuse_to_overwrite, save
from rota_events.log.citations import citation_of
from rota_events.log.formats.jsonl import fact_lines
from rota_replay.check import load_rules
from rota_replay.transform import shrink as shrinking


def shrink(
    output: Output,
    log: LogArguments = None,
    rule: Annotated[
        str | None,
        typer.Option(
            help="The rule that the result must still break. Default: the first rule that the log "
            "breaks.",
            metavar="NAME",
        ),
    ] = None,
    keep_related: Annotated[
        bool,
        typer.Option(
            "--keep-related",
            help="Keep every fact that `rota check` shows for the violation, even if fewer would "
            "break the rule.",
        ),
    ] = False,
    rule_files: RuleFiles = None,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Cut a log that breaks a rule down to the few facts that show the violation.

    The result is a JSON Lines log that breaks the same rule and, where possible, no other.

    \b
    Example:
      rota shrink failing.db -o small.jsonl
    """
    refuse_to_overwrite(output, log)
    rules = load_rules(rule_files or [])
    with open_log(log, folder, url, format=format, reader=reader) as source:
        entries = list(source.entries())
    result = shrinking.shrink(entries, rule, rules, keep_related)
    save(output, b"".join(fact_lines(result.entries)))
    sources = list(dict.fromkeys(filter(None, map(citation_of, result.entries))))
    if result.mended:
        lines = ", ".join(map(str, result.mended))
        print_note(
            f"dropping facts could not separate {result.rule} from another broken rule, so these "
            f"facts were added or changed: seq {lines}"
        )
    if result.inseparable:
        others = ", ".join(result.inseparable)
        print_note(
            f"the result also breaks {others}: no smaller log that was tried breaks only "
            f"{result.rule}"
        )
    if as_json:
        counts = {"events": len(entries), "kept": result.kept, "mended": result.mended}
        lines_kept = {"source_lines": [each.fields() for each in sources]} if sources else {}
        print_json({"rule": result.rule, **counts, "inseparable": result.inseparable, **lines_kept})
    elif output != "-":
        kept = f"{len(result.kept):,} of {len(entries):,} facts"
        print(plain(f"Wrote {output}: {kept}, which break {result.rule}."))
        for each in sources:
            print(f"  {quoted(each)}")
