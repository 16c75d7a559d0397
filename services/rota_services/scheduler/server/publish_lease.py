"""Admits test events, from one run of `rota publish` at a time and never about a real node."""

from collections.abc import Callable

from rota_events.clocks import steady_us
from rota_events.errors import BadInput
from rota_events.files.units import STORED_AS
from rota_events.inputs import Join, Request
from rota_events.protocol.messages import Reply
from rota_events.protocol.publishing import (
    KEEPER_PREFIX,
    LEASE_TAKEN,
    NOT_ALLOWED,
    TEST_EVENT_LEASE_US,
    Published,
    PublishedInput,
)
from rota_events.state import State

KEPT = (
    "{user} keeps fakes on this cluster, and can go on with `rota publish --keep`. "
    "`rota publish --clear` removes them."
)


class TestEventLease:
    """Records which run may send test events, and until when."""

    def __init__(self, state: Callable[[], State]) -> None:
        self._state = state
        self._run = self._user = self._cleared_run = ""
        self._until_us = 0

    @property
    def seq(self) -> int:
        return self._state().seq

    def refusal(self, published: Published, user: str) -> Reply | None:
        """Return why these events are refused, or else renew their run's lease."""
        now_us = steady_us()
        if not self._state().snapshot.allow_test_events:
            return Reply(seq=0, error=NOT_ALLOWED)
        if published.run == self._cleared_run:
            return Reply(seq=0, error=LEASE_TAKEN)
        from_keeper = published.run != self._run and self._run.startswith(KEEPER_PREFIX)
        if published.run != self._run and now_us < self._until_us:
            if not from_keeper:
                return Reply(seq=0, error=LEASE_TAKEN)
            if not published.clear:
                note = KEPT.format(user=self._user)
                return Reply(seq=0, error=LEASE_TAKEN, notes=[note])
        for index, each in enumerate(published.inputs):
            try:
                self._check(each)
            except BadInput as error:
                return Reply(seq=0, error=f"{error} - at `$.inputs[{index}]`", culprit=[index])
        if from_keeper:
            self._cleared_run = self._run
        self._run, self._user = published.run, user
        self._until_us = 0 if published.last else now_us + TEST_EVENT_LEASE_US
        return None

    def _check(self, event: PublishedInput) -> None:
        if isinstance(event, Request | Join) and not event.test:
            raise BadInput(f'{event.type} is not a test event: it lacks "test": true')
        node = self._state().nodes.get(getattr(event, "node", ""))
        if node and not node.test:
            raise BadInput(f"{event.type} concerns {node.name}, which is a real node")
        for name in event.capacity if isinstance(event, Join) else ():
            if name in STORED_AS:
                raise BadInput(f"an amount has its unit in its name: {STORED_AS[name]}, not {name}")
