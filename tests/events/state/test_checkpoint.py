"""A state that is taken back to a checkpoint is the one that a restore would give."""

from collections.abc import Mapping
from random import Random

import msgspec
import pytest
from sortedcontainers import SortedList

from rota_events.state import Snapshot, State
from rota_events.state.checkpoint import Checkpoint
from rota_events.state.fold import apply
from tests.support import stories as s
from tests.support.sample_logs import busy_entries

NOT_OF_THE_SNAPSHOT = {
    *("changed_nodes", "changed_arrays", "_before", "_stale"),  # A scheduler's work to do.
    *("changes", "_class_changes", "usage_changes"),  # Work for the indexes that follow the state.
    *("_charged_to", "_emptied", "_highest", "_best", "_ranked", "cache"),  # Caches.
}

WORKFLOW = [
    s.node(),
    s.running("a", name="twin"),
    s.submit("b", name="twin", after=["a"], priority=3),
    s.submit("c", after=["a", "b"]),
    s.job("held", "c"),
    s.release("a"),
    s.finish("a"),
    s.job("resumed", "c"),
    s.finish("b"),
]


def contents(value):
    """Return every index as plain data, without the empty entries that a lookup may leave."""
    if isinstance(value, msgspec.Struct | str | int | tuple | set | list | None):
        return value
    if isinstance(value, SortedList):
        return list(value)
    if not isinstance(value, Mapping):
        names = getattr(value, "__slots__", None) or vars(value)
        value = {name: getattr(value, name) for name in names if name not in NOT_OF_THE_SNAPSHOT}
    parts = ((getattr(key, "key", key), contents(each)) for key, each in value.items())
    return {key: each for key, each in parts if each or each is None}


@pytest.mark.parametrize("entries", [busy_entries, lambda: s.tell(WORKFLOW)[0]])
def test_a_state_goes_back_to_any_fact_and_on_from_there(entries):
    entries, state, random = entries(), State(), Random(0)
    checkpoints = []
    for entry in entries:
        checkpoints.append((Checkpoint(state), msgspec.json.encode(state.snapshot)))
        apply(state, *entry)
    for checkpoint, encoded in random.choices(checkpoints, k=100):
        checkpoint.restore(state)
        assert msgspec.json.encode(state.snapshot) == encoded
        restored = State(msgspec.json.decode(encoded, type=Snapshot))
        assert contents(state) == contents(restored)
        for entry in entries[state.seq :][: random.randrange(40)]:
            apply(state, *entry)
