"""The state of a cluster, which is a fold of its facts."""

from rota_events.state.cluster import Snapshot, State

__all__ = ["Snapshot", "State"]
