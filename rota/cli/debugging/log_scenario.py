"""`rota log scenario`. The simulator is slow to import, so the other `log` commands do without."""

from typing import Annotated

import typer

from rota.cli.support.log_source import LogArgument, open_log
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.output_file import Output, refuse_to_overwrite, save
from rota_events.errors import BadInput
from rota_replay.inspect.time_travel import Timeline

_POSITION = "SEQ|TIME"


def scenario(
    log: LogArgument = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar=_POSITION,
            help="Where the stretch begins. Default: where the log does.",
        ),
    ] = None,
    upto: Annotated[
        str | None,
        typer.Option("--to", metavar=_POSITION, help="Where it ends. Default: where the log does."),
    ] = None,
    output: Output = "-",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Turn a stretch of a log into a scenario, and say whether it plays out the same."""
    from rota_replay.transform.extract import extract, stretch_of

    if json and output == "-":
        raise BadInput("--json prints a report, so give the scenario a file with -o")
    refuse_to_overwrite(output, log)
    with open_log(log, folder, url, again=True) as source:
        timeline = Timeline(source)
        stretch = stretch_of(timeline, timeline.position(start), timeline.position(upto))
        text, made, fidelity, notes = extract(stretch)
    save(output, text.encode())
    if json:
        fields = {"file": plain(output), "steps": len(made.steps), "notes": notes}
        print_json(fields | fidelity._asdict())
        return
    for note in notes:
        print_note(note)
    if fidelity.seq is None:
        print_note(f"simulated, it repeats all {fidelity.decisions:,} decisions of the stretch")
    else:
        print_note(f"simulated, it repeats {fidelity.same:,} of {fidelity.decisions:,} decisions")
        print_note(f"at seq {fidelity.seq} the log has: {fidelity.recorded}")
        print_note(f"and the simulation has: {fidelity.simulated}")
