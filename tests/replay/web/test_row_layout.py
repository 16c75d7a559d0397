"""Allocations never overlap in a node's row."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from rota_replay.web.row_layout import RowLayout

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@seeded
@given(st.randoms(use_true_random=True))
def test_spans_never_overlap_nor_pass_a_capacity_that_holds_them(random):
    layout, held = RowLayout(), []
    for _ in range(60):
        free = 16 - sum(high - low for low, high in held)
        if free and random.random() < 0.6:
            amount = random.randint(1, free)
            spans = layout.place(amount, 16)
            assert sum(high - low for low, high in spans) == amount
            held += spans
        elif held:
            layout.free(held.pop(random.randrange(len(held))))
        assert all(high <= 16 for _, high in held)
        assert all(one[1] <= other[0] for one, other in combinations(sorted(held), 2))
