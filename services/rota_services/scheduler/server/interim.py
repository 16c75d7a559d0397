"""Answers heartbeats while a decision is being made or committed, and the state may not be read.

Such an answer holds no orders. It only renews the node's lease, so that its `stop` jobs outlive a
long decision. That is safe for any node that the decision cannot take out of the cluster or count
as silent, and only an input about that very node can do either.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.protocol.messages import Heartbeat, Orders
from rota_events.state import State
from rota_services.scheduler.core.decision import Notice
from rota_services.scheduler.core.orders import envelope

_OF_EVERY_NODE = (facts.LeaderElected, facts.ConfigApplied, facts.ClockStepped)


class InterimAnswers:
    """Keeps an empty answer for each node that is in touch, as of the last commit."""

    def __init__(self) -> None:
        self._answers: dict[str, Orders] = {}
        self._seq = 0
        self._in_doubt: set[str] = set()
        self._timeouts_us: list[int] = []

    def deciding_on(self, batch: Iterable[inputs.AnyInput]) -> None:
        """Note what the decision that is about to be made could change."""
        self._in_doubt, self._timeouts_us = set(), []
        for each in batch:
            if isinstance(each, inputs.Configure) and each.config.node_timeout_us > 0:
                self._timeouts_us.append(each.config.node_timeout_us)
            elif not isinstance(each, inputs.Progress | inputs.Observe):
                self._in_doubt.add(getattr(each, "node", ""))

    def committed(self, state: State, decided: Sequence[facts.Fact]) -> None:
        """Bring the answers up to date with a decision that is in the log."""
        changed: set[str] = set()
        kinds = set(map(type, decided))
        if not kinds.isdisjoint(_OF_EVERY_NODE):
            changed.update(state.nodes)
        if any(issubclass(kind, facts.NodeFact) for kind in kinds):
            changed.update(fact.node for fact in decided if isinstance(fact, facts.NodeFact))
        for name in changed:
            node = state.nodes.get(name)
            if node and node.joined and node.lost_us is None:
                self._answers[name] = envelope(
                    state, Notice(node.incarnation, "member", ""), [], []
                )
            else:
                self._answers.pop(name, None)
        self._seq = state.seq
        self.deciding_on(())

    def answer(self, beat: Heartbeat) -> Orders | None:
        """Return the answer, or None if the heartbeat must wait for the decision."""
        empty = self._answers.get(beat.node)
        if empty is None or beat.node in self._in_doubt or beat.as_of > self._seq:
            return None
        if (beat.cluster, beat.incarnation) != (empty.cluster, empty.incarnation):
            return None
        # A lease that is given now must not outlast a timeout that this decision lowers.
        timeout_us = min([empty.node_timeout_us, *self._timeouts_us])
        return replace(empty, seq=self._seq, beat=beat.beat, node_timeout_us=timeout_us)
