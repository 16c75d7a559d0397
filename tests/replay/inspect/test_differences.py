"""What changed between two positions."""

import pytest

from rota_events.errors import BadInput
from rota_replay.inspect.differences import changes_between
from rota_replay.inspect.time_travel import Position
from tests.support.simulated_logs import agreed

SECOND = 10**6


def test_the_difference_between_two_positions(replayers):
    span = Position(at_us=29 * SECOND), Position(at_us=50 * SECOND)
    changes = agreed(replayers, lambda t: changes_between(t, *span)).changes
    by_name = {change.name or change.id: change for change in changes if change.id != "j1"}
    assert by_name["bsecret"].after is None
    assert (by_name["secret-low"].before, by_name["secret-low"].after["state"]) == (
        None,
        "cancelled",
    )
    assert "secret-bad" not in by_name
    with pytest.raises(BadInput, match="is after"):
        changes_between(replayers[0], *span[::-1])
