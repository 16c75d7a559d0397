"""`rota log scenario`."""

from typing import Annotated

import typer

from rota.cli.support.log_source import (
    LogArguments,
    LogFormatName,
    ReaderFile,
    open_log,
    position_option,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.output_file import Output, refuse_to_overwrite, save
from rota_events.errors import BadInput
from rota_replay.inspect.time_travel import LogReplayer


def scenario(
    log: LogArguments = None,
    start: Annotated[
        str | None,
        position_option(
            "--from",
            help="Where the part begins: a fact's number (120), a time in UTC (03:00), a time "
            "after the log's start (+5m) or one before its end (-5m). Default: the log's start.",
        ),
    ] = None,
    upto: Annotated[
        str | None,
        position_option(
            "--to",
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
