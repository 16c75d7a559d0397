"""From a log back to what befell its cluster: arrivals, requests, node changes and run times.

Only facts are read, so a foreign log serves as well as Rota's own. `transcribe` finds those that
came from outside, and leaves out the scheduler's decisions, which a simulation makes afresh.
`scenario_of` writes them as a scenario that does the same again; `rota_replay.whatif` plays them
under other conditions.
"""

from rota_replay.extract.fidelity import Fidelity, fidelity_of
from rota_replay.extract.scenario import scenario_of
from rota_replay.extract.script import Transcript
from rota_replay.extract.stretch import Stretch, stretch_of
from rota_replay.extract.transcript import transcribe

__all__ = [
    "Fidelity",
    "Stretch",
    "Transcript",
    "fidelity_of",
    "scenario_of",
    "stretch_of",
    "transcribe",
]
