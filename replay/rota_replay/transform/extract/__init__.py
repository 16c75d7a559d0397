"""Turns a log back into what happened to its cluster: arrivals, requests, node changes and exits.

Only facts are read, so another program's log serves as well as Rota's own. `transcribe` finds the
facts that had a cause outside the scheduler, and leaves out the scheduler's decisions, which a
simulation makes afresh. `extract` writes the result as a scenario that does the same again, and
`rota_replay.whatif` simulates it under other conditions.

| Module        | Holds                                                           |
|---------------|-----------------------------------------------------------------|
| stretch       | The part of a log to extract                                    |
| transcript    | The result: actions with their times, and the configuration     |
| recorded_jobs | Each job's spec, and how its attempts ran                       |
| initial_state | The actions that build the state in which the stretch begins    |
| extractor     | `transcribe`, which turns the stretch's facts into actions      |
| provider      | The same for the errors, quotas and boot times of pools         |
| unknown_sizes | A size for each node whose capacity the log does not state      |
| scenario      | `extract`, which writes a transcript as a scenario              |
| fidelity      | Whether that scenario leads to the same decisions as the log    |
"""

from rota_replay.transform.extract.extractor import transcribe
from rota_replay.transform.extract.scenario import Extract, extract
from rota_replay.transform.extract.stretch import stretch_of
from rota_replay.transform.extract.transcript import Transcript

__all__ = ["Extract", "Transcript", "extract", "stretch_of", "transcribe"]
