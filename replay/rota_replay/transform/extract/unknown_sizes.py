"""Gives a size to the nodes whose capacity another scheduler's log does not state."""

from msgspec.structs import replace

from rota_events.model.resources import CPU, Resources, add
from rota_events.state import State
from rota_replay.scenario import model
from rota_replay.transform.extract.transcript import Transcript


class UnknownSizes:
    """Follows the most that each node with no capacity has held, and makes that its capacity."""

    def __init__(self, state: State) -> None:
        self._peaks: dict[str, Resources] = {}
        for name in state.nodes:
            self.note_usage(state, name)

    def note_usage(self, state: State, name: str) -> None:
        node = state.nodes.get(name)
        if node is None or node.capacity or state.snapshot.epoch:
            return
        used: Resources = {}
        for allocation in state.allocations_on(name):
            add(used, allocation.resources or {CPU: 1})  # as for a job of no size
        peak = self._peaks.setdefault(name, {})
        peak.update({each: max(amount, peak.get(each, 0)) for each, amount in used.items()})

    def fill_in(self, transcript: Transcript) -> None:
        for position, timed in enumerate(transcript.actions):
            action = timed.what
            if isinstance(action, model.NodeJoins | model.NodeResizes) and not action.capacity:
                capacity = self._peaks.get(action.node) or {CPU: 1}
                transcript.actions[position] = timed._replace(
                    what=replace(action, capacity=capacity)
                )
                transcript.notes["a node of unknown size is as large as the most that it held"] += 1
