"""From a log back to what befell its cluster: arrivals, requests, node changes and run times.

Only facts are read, so a foreign log serves as well as Rota's own. `transcribe` finds those that
came from outside, and leaves out the scheduler's decisions, which a simulation makes afresh.
`extract` writes them as a scenario that does the same again; `rota_replay.whatif` plays them
under other conditions.
"""

from typing import NamedTuple

from rota_events.times import describe_duration, rfc3339
from rota_replay.scenario.model import Scenario
from rota_replay.scenario.reader import parse_scenario
from rota_replay.scenario.writer import write_scenario
from rota_replay.transform.extract.fidelity import Fidelity, fidelity_of
from rota_replay.transform.extract.scenario import scenario_of
from rota_replay.transform.extract.script import Transcript
from rota_replay.transform.extract.stretch import Stretch, stretch_of
from rota_replay.transform.extract.transcript import transcribe

__all__ = ["Extract", "Transcript", "extract", "stretch_of", "transcribe"]


class Extract(NamedTuple):
    """`scenario` is `text` as it reads back, and it is this that `fidelity` is about."""

    text: str
    scenario: Scenario
    fidelity: Fidelity
    notes: list[str]


def extract(stretch: Stretch) -> Extract:
    transcript = transcribe(stretch)
    text = f"# Time 0 is {rfc3339(transcript.origin_us)} in the log.\n"
    if stretch.after and (lead_us := transcript.began_us - transcript.origin_us):
        text += f"# The steps before {describe_duration(lead_us)} build the starting state.\n"
    text += write_scenario(scenario_of(transcript))
    scenario = parse_scenario(text, "the scenario made from the log")
    fidelity = fidelity_of(stretch, transcript, scenario)
    return Extract(text, scenario, fidelity, list(transcript.notes))
