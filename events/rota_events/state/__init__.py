"""The state of a cluster, which is a fold of its facts.

| Module                    | Holds                                                           |
|---------------------------|-----------------------------------------------------------------|
| cluster, entities         | The state, and the jobs, allocations, nodes and queues in it    |
| fold, lifecycles          | The steps that apply facts, and the changes that they allow     |
| waiting, throttles        | Indexes of the jobs that are ready, and of throttled arrays     |
| preemptible               | An index of the allocations that could be preempted             |
| dependencies, inheritance | Indexes of who waits for whom, and of the priorities they lend  |
| past_usage, recent_runs   | What queues and users have used, and how long their jobs ran    |
| gpu_demand                | What jobs have asked of GPUs                                    |
| finished, retries         | Lookups of the jobs that have left the state, and their retries |
| changes                   | What has lately changed, for the indexes that others keep       |
| checkpoint                | A way back to an earlier fact                                   |
"""

from rota_events.state.cluster import Snapshot, State

__all__ = ["Snapshot", "State"]
