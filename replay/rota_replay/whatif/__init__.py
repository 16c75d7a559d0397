"""Answers `rota whatif`: how a log's jobs would have fared with other settings or other nodes.

| Module     | Holds                                                           |
|------------|-----------------------------------------------------------------|
| change     | `what_if`, which simulates with and without the change to try   |
| run_times  | How long each job runs, and what had to be assumed to say so    |
| simulation | One simulation, with what is counted during it                  |
| comparison | The statistics of the two simulations, side by side             |
"""

from rota_replay.whatif.change import ClusterChange, NewNode, what_if

__all__ = ["ClusterChange", "NewNode", "what_if"]
