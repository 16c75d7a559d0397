"""The index of nodes by room answers as sorting and sifting them all would."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events.model.resources import CPU, GPU, MEMORY, fits
from rota_services.scheduler.core.capacity.by_free_capacity import NodesByFreeCapacity

amounts = st.dictionaries(st.sampled_from([GPU, CPU, MEMORY]), st.integers(0, 3))
changes = st.lists(st.tuples(st.sampled_from("abcdefgh"), st.none() | amounts), max_size=30)


def scarcity(name):
    return (name in "adg",)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(changes=changes, need=amounts, most_first=st.booleans())
def test_it_finds_what_a_full_pass_would(changes, need, most_first):
    by_room, node_index = NodesByFreeCapacity(most_first=most_first), {}
    for name, room in changes:
        by_room.discard(name)
        node_index.pop(name, None)
        if room is not None:
            by_room.put(name, room, room.get(GPU, 0), scarcity(name))
            node_index[name] = room

    def order(name):
        room, sign = node_index[name], -1 if most_first else 1
        return room.get(GPU, 0), sign * room.get(CPU, 0), sign * room.get(MEMORY, 0), name

    in_order = sorted(node_index, key=order)
    roomy = [name for name in sorted(in_order, key=scarcity) if fits(need, node_index[name])]
    assert list(by_room.names(backwards=False)) == in_order
    assert list(by_room.names(backwards=True)) == in_order[::-1]
    assert list(by_room.with_room_for(need)) == roomy
    sizes = {
        n: [room.get(each, 0) for each in (GPU, CPU, MEMORY)] for n, room in node_index.items()
    }
    assert {name: size for *size, name in by_room.sizes("abcdefgh")} == sizes
