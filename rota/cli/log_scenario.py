"""`rota log scenario`. The simulator is slow to import, so the other `log` commands do without."""

from typing import Annotated

import typer

from rota.cli.logs_source import LogArgument, open_log
from rota.cli.options import Dir, Json, Url
from rota.cli.output import plain, print_json, print_note
from rota.cli.saving import Output, refuse_to_overwrite, save
from rota_events.errors import BadInput
from rota_events.times import describe_duration, rfc3339
from rota_replay.timetravel import Timeline

_POSITION = "SEQ|TIME"


def scenario(
    log: LogArgument = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar=_POSITION, help="By default, the beginning.")
    ] = None,
    upto: Annotated[
        str | None, typer.Option("--to", metavar=_POSITION, help="By default, the end.")
    ] = None,
    output: Output = "-",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Turn a stretch of a log into a scenario, and say whether it plays out the same."""
    from rota_replay.extract import fidelity_of, scenario_of, stretch_of, transcribe
    from rota_replay.scenario.reader import parse_scenario
    from rota_replay.scenario.writer import write_scenario

    if json and output == "-":
        raise BadInput("--json prints a report, so give the scenario a file with -o")
    refuse_to_overwrite(output, log)
    with open_log(log, folder, url, again=True) as source:
        timeline = Timeline(source)
        stretch = stretch_of(timeline, timeline.position(start), timeline.position(upto))
        transcript = transcribe(stretch)
        made = scenario_of(transcript)
        header = [f"Time 0 is {rfc3339(transcript.origin_us)} in the log."]
        if lead_us := transcript.began_us - transcript.origin_us:
            header.append(
                f"The steps before {describe_duration(lead_us)} build the starting state."
            )
        text = "".join(f"# {line}\n" for line in header) + write_scenario(made)
        save(output, text.encode())
        fidelity = fidelity_of(stretch, transcript, parse_scenario(text, output))
    if json:
        fields = {"file": plain(output), "steps": len(made.steps), "notes": list(transcript.notes)}
        print_json(fields | fidelity._asdict())
        return
    for note in transcript.notes:
        print_note(note)
    if fidelity.seq is None:
        print_note(f"simulated, it repeats all {fidelity.decisions:,} decisions of the stretch")
    else:
        print_note(f"simulated, it repeats {fidelity.same:,} of {fidelity.decisions:,} decisions")
        print_note(f"at seq {fidelity.seq} the log has: {fidelity.recorded}")
        print_note(f"and the simulation has: {fidelity.simulated}")
