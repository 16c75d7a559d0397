"""`rota log`: the commands that export, import, verify, follow, copy, query and compare logs."""

import sqlite3
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from rota.cli.support.local_time import local_rfc3339
from rota.cli.support.log_source import (
    LogArgument,
    LogArguments,
    LogFormatName,
    LogOptions,
    ReaderFile,
    folder_log,
    follow_entries,
    local_log,
    open_log,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_note, print_table
from rota.cli.support.output_file import Output, refuse_to_overwrite, save
from rota_events.errors import BadInput
from rota_events.log.chain import DamagedLog, Head
from rota_events.log.formats import FactsOnly
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.maintenance import archiving, copying, verifying
from rota_events.log.sqlite.database import has_writer, is_database
from rota_events.times import SECOND, describe_duration, rfc3339
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.transform.redact import redacted_entries, redacted_links

if TYPE_CHECKING:
    from rota_replay.inspect.alignment import DescribedFact

DIFFERENCES_SHOWN = 20

app = typer.Typer(
    help="Export, verify, back up, archive, follow, query or compare the scheduler's log.",
    no_args_is_help=True,
)

SAFE_FOR_TWO_WRITERS = (3, 51, 3)

NewLog = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="FILE", help="The file for the new log. It must not exist yet."
    ),
]


def _print_lines(lines: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(lines)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInput(
            f"the output is incomplete, because it could not be written: {error.strerror}"
        ) from None


def _sizes(head: Head) -> dict[str, object]:
    return {"records": head.number, "facts": head.seq, "hash": head.hash}


def _count(head: Head) -> str:
    return f"{head.number:,} records, {head.seq:,} facts"


def _report(json: bool, fields: dict[str, object], *lines: str) -> None:
    if json:
        print_json(fields)
    else:
        print(*map(plain, lines), sep="\n")


def _written(json: bool, file: Path, head: Head) -> None:
    _report(json, {"file": plain(file), **_sizes(head)}, f"{file}: {_count(head)}")


@app.command()
def export(
    log: LogArguments = None,
    full: Annotated[
        bool,
        typer.Option(
            "--full",
            help="Print whole records, with their inputs and hashes, so that `rota log import` can "
            "rebuild the log exactly.",
        ),
    ] = False,
    redact: Annotated[
        bool,
        typer.Option(
            "--redact",
            help="Remove or replace commands, variables, paths and names, so that the export can "
            "be shared.",
        ),
    ] = False,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Print a log's facts as JSON Lines, one fact on each line.

    \b
    Example:
      rota log export --full --redact > report.jsonl
    """
    with open_log(log, folder, url, again=redact, format=format, reader=reader) as source:
        if full:
            _print_lines(full_lines(redacted_links(source) if redact else source.links()))
        else:
            _print_lines(fact_lines(redacted_entries(source) if redact else source.entries()))


@app.command("import")
def import_(
    log: Annotated[
        str,
        typer.Argument(
            help="The export to read, or - for standard input. You can also give a SQLite log, to "
            "copy it with new indexes.",
            metavar="[EXPORT]",
        ),
    ] = "-",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file for the new log. It must not exist yet. Default: DIR/log.db.",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
) -> None:
    """Build a new SQLite log from an export.

    An export that was made with `export --full` gives exactly the original's records. Any other
    export lacks the inputs, so `replay --decide` cannot use the result.
    """
    output = output or folder_log(folder)
    with open_log(log, None, None, again=True) as source:
        try:
            head = copying.rebuild(source.links(), output)
        except FactsOnly:
            head = copying.rebuild(copying.links_of_facts(source), output)
            print_note(f"{source.name} holds no inputs, so `replay --decide` cannot use {output}")
    _written(json, output, head)


@app.command()
def verify(
    log: LogArgument = None, json: Json = False, folder: Dir = None, url: Url = None
) -> None:
    """Check that a log's file is not damaged.

    This checks the hash chain, the snapshots and the indexes. If it finds damage, it names the
    first damaged record and exits with status 1. To check the scheduler's decisions instead, use
    `rota check`.
    """
    try:
        with open_log(log, folder, url) as source:
            sound, damage = verifying.verify(source)
    except DamagedLog as error:
        sound, damage = Head(), error
    found = damage and {"record": damage.number, "cause": damage.cause}
    fields = {"ok": damage is None, **_sizes(sound), "damage": found}
    if damage is None:
        _report(json, fields, f"sound: {_count(sound)}; last hash {sound.hash or 'none'}")
        return
    _report(json, fields, str(damage), f"sound up to there: {_count(sound)}")
    raise typer.Exit(1)


@app.command()
def follow(
    log: LogArgument = None,
    after: Annotated[
        int, typer.Option(min=0, metavar="SEQ", help="Start after the fact with this number.")
    ] = 0,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Print a log's facts as JSON Lines, and then each new fact, until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        for entries in follow_entries(log, folder, url, after):
            _print_lines(fact_lines(entries))


@app.command()
def backup(
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file for the copy, which must not exist yet, or - for standard output.",
        ),
    ],
    log: LogArgument = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Copy a log to a new file, and verify the copy.

    The cluster may keep running. The copy ends at a whole record. To copy the cluster's keys and
    the log's archives too, use `rota backup`.
    """
    if output != Path("-"):
        _written(json, output, _copy_log(log, folder, url, output))
        return
    if json:
        raise BadInput("--json and `-o -` both need standard output: give -o a file")
    if sys.stdout.isatty():
        raise BadInput(
            "a terminal would garble the copy: redirect it to a file, and start a container "
            "without a terminal (`docker compose exec -T`, or `kubectl exec` without -t)"
        )
    with TemporaryDirectory(prefix="rota-") as scratch:
        head = _copy_log(log, folder, url, Path(scratch, "log.db"))
        with Path(scratch, "log.db").open("rb") as copy:
            _print_lines(iter(lambda: copy.read(1 << 20), b""))
    print_note(f"copied {_count(head)}")


def _copy_log(log: str | None, folder: Path | None, url: str | None, output: Path) -> Head:
    with open_log(log, folder, url) as source:
        if source.log and source.log.indexes_jobs:
            head = copying.backup(source.log, output)
            if source.log.archived:
                print_note("the copy refers to the log's archives: `rota backup` copies those too")
        else:
            head = copying.rebuild(source.links(), output)
    if log is None and (folder_log(folder).parent / "access").exists():
        print_note("the copy lacks the members' keys: `rota backup` copies those too")
    return head


@app.command()
def salvage(
    output: NewLog, log: LogArgument = None, json: Json = False, folder: Dir = None
) -> None:
    """Copy the undamaged part of a damaged log to a new file.

    The copy has the records before the first damaged one, and new indexes. LOG is not changed.
    """
    log = local_log(log, folder)
    if log != "-" and is_database(Path(log)):
        head, damage, claimed = copying.salvage_file(Path(log), output)
    else:
        with open_log(log, None, None) as source:
            head, damage, claimed = copying.salvage(source.links(), output)
    lost = claimed.seq - head.seq if claimed else None
    found = damage and {"record": damage.number, "cause": damage.cause}
    fields = {"file": plain(output), **_sizes(head), "damage": found, "facts_lost": lost}
    lines = [f"{output}: {_count(head)}"]
    if damage:
        lines.append(f"stopped at record {head.number + 1}: {damage.cause}")
        lines.append(f"facts left behind: {'unknown' if lost is None else format(lost, ',')}")
    _report(json, fields, *lines)


@app.command()
def archive(
    log: LogArgument = None,
    before: Annotated[
        str | None,
        typer.Option(
            metavar="SEQ|TIME",
            help="Move the records before this point: a fact's number, a time in UTC, or a time "
            "before the log's end, such as -30d. Default: all but the last record.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The archive file to write. Default: a new file beside the log.",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
) -> None:
    """Move a log's old records to an archive file.

    The log refers to the archive, so commands such as `rota replay` still read the whole history.
    The cluster may keep running.

    \b
    Example:
      rota log archive --before -30d
    """
    log = local_log(log, folder)
    with open_log(log, None, None) as source:
        if source.log is None or source.log.path != Path(log):
            raise BadInput(f"{source.name} is not a SQLite log on disk, so it has nothing to move")
        if has_writer(source.log.path) and sqlite3.sqlite_version_info < SAFE_FOR_TWO_WRITERS:
            print_note(
                f"SQLite {sqlite3.sqlite_version} can, very rarely, damage a file that has two "
                "writers: keep a backup, or archive while the scheduler is stopped"
            )
        replayer = LogReplayer(source)
        moved = archiving.archive(
            source.log, replayer.state_at(replayer.position(before)).seq, output
        )
    if moved is None:
        _report(json, {"file": None, "first": None, "last": None}, "nothing is old enough to move")
    else:
        fields: dict[str, object] = moved._asdict() | {"file": plain(moved.file)}
        _report(json, fields, f"{moved.file}: records {moved.first:,} to {moved.last:,}")


@app.command()
def scenario(
    log: LogArguments = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="SEQ|TIME",
            help="Where the part begins: a fact's number (120), a time in UTC (03:00), a time "
            "after the log's start (+5m) or one before its end (-5m). Default: the log's start.",
        ),
    ] = None,
    upto: Annotated[
        str | None,
        typer.Option(
            "--to",
            metavar="SEQ|TIME",
            help="Where the part ends, written like --from. Default: the log's end.",
        ),
    ] = None,
    expect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="Make the scenario fail unless this fact comes, written as for `replay --until`. "
            "Repeat it for facts that must follow in order.",
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE", help="Leave out the steps of this type. May be repeated."),
    ] = None,
    output: Output = "-",
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Turn part of a log into a scenario file for `rota simulate`.

    The scenario is then simulated, and the command says whether it repeats the log's decisions.
    """
    from rota_replay.scenario.editing import with_expectation, without_steps
    from rota_replay.scenario.writer import write_scenario
    from rota_replay.transform.extract import extract, stretch_of  # loads the simulator

    if json and output == "-":
        raise BadInput(
            "--json prints its report on standard output: give the scenario a file with -o"
        )
    refuse_to_overwrite(output, log)
    with open_log(log, folder, url, again=True, format=format, reader=reader) as source:
        replayer = LogReplayer(source)
        stretch = stretch_of(replayer, replayer.position(start), replayer.position(upto))
        text, made, fidelity, notes = extract(stretch)
    if without:
        made = without_steps(made, without)
        notes = [*notes, "the count of decisions is of the scenario with no step left out"]
    if expect:
        made = with_expectation(made, expect)
    if expect or without:
        comments = (line for line in text.splitlines(keepends=True) if line.startswith("#"))
        text = "".join(comments) + write_scenario(made)
    save(output, text.encode())
    if json:
        fields = {"file": plain(output), "steps": len(made.steps), "notes": notes}
        print_json(fields | fidelity._asdict())
        return
    for note in notes:
        print_note(note)
    if fidelity.seq is None:
        print_note(f"in simulation, the scenario repeats all {fidelity.decisions:,} decisions")
    else:
        print_note(
            f"in simulation, the scenario repeats {fidelity.same:,} of {fidelity.decisions:,} "
            "decisions"
        )
        print_note(f"at seq {fidelity.seq} the log has: {fidelity.recorded}")
        print_note(f"and the simulation has: {fidelity.simulated}")


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT, in SQLite's dialect.")],
    log: LogOptions = None,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Run a read-only SQL query over the tables facts, jobs, allocations and nodes.

    The tables are made afresh from the log's facts, so any log will do, and it is never changed.

    \b
    Example:
      rota log sql "SELECT queue, avg(started - submitted) FROM jobs GROUP BY queue"
    """
    from rota_replay.inspect.tables import run_query

    with open_log(log, folder, url, format=format, reader=reader) as source:
        result = run_query(source.entries(), query)
    if json:
        print_json(result._asdict())
    else:
        print_table(
            list(map(plain, result.columns)),
            (["" if each is None else each for each in row] for row in result.rows),
        )


@app.command()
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
