"""The way in for test events: one run at a time, and never a word for a real node."""

from collections.abc import Callable

from rota_events.clocks import steady_us
from rota_events.inputs import Join, Request
from rota_events.protocol.publishing import (
    NOT_ALLOWED,
    NOT_YOUR_TURN,
    TURN_US,
    Published,
    PublishedInput,
)
from rota_events.state import State


class Gate:
    def __init__(self, state: Callable[[], State]) -> None:
        self._state = state
        self._run = ""
        self._until_us = 0

    @property
    def seq(self) -> int:
        return self._state().seq

    def refusal(self, published: Published) -> str:
        """Why these events may not enter. If they may, their run has the turn."""
        now_us = steady_us()
        if not self._state().snapshot.allow_test_events:
            return NOT_ALLOWED
        if published.run != self._run and now_us < self._until_us:
            return NOT_YOUR_TURN
        for each in published.inputs:
            if not self._is_test(each):
                return f"{each.type} is not a test event, or concerns a real node"
        self._run, self._until_us = published.run, 0 if published.last else now_us + TURN_US
        return ""

    def _is_test(self, event: PublishedInput) -> bool:
        node = self._state().nodes.get(getattr(event, "node", ""))
        marked = event.test if isinstance(event, Request | Join) else True
        return marked and (node is None or node.test)
