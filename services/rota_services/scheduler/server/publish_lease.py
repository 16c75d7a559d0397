"""Admits test events, from one run of `rota publish` at a time and never about a real node."""

from collections.abc import Callable

from rota_events.clocks import steady_us
from rota_events.inputs import Join, Request
from rota_events.protocol.publishing import (
    LEASE_TAKEN,
    NOT_ALLOWED,
    TEST_EVENT_LEASE_US,
    Published,
    PublishedInput,
)
from rota_events.state import State


class TestEventLease:
    """Records which run may send test events, and until when."""

    def __init__(self, state: Callable[[], State]) -> None:
        self._state = state
        self._run = ""
        self._until_us = 0

    @property
    def seq(self) -> int:
        return self._state().seq

    def refusal(self, published: Published) -> str:
        """Return why these events are refused, or else renew their run's lease and return ""."""
        now_us = steady_us()
        if not self._state().snapshot.allow_test_events:
            return NOT_ALLOWED
        if published.run != self._run and now_us < self._until_us:
            return LEASE_TAKEN
        for each in published.inputs:
            if not self._is_test(each):
                return f"{each.type} is not a test event, or concerns a real node"
        self._run, self._until_us = (
            published.run,
            0 if published.last else now_us + TEST_EVENT_LEASE_US,
        )
        return ""

    def _is_test(self, event: PublishedInput) -> bool:
        node = self._state().nodes.get(getattr(event, "node", ""))
        marked = event.test if isinstance(event, Request | Join) else True
        return marked and (node is None or node.test)
