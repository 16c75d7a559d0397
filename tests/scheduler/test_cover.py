"""Victims are as few as will do: compared with trying every set."""

from collections import Counter
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from rota_services.scheduler.core.cover import Victim, fewest

amounts = st.tuples(st.integers(0, 6), st.integers(0, 6))
CPU, MEMORY, FUNDS = ("node", "cpu"), ("node", "memory"), ("queue", "cpu")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    short=st.tuples(st.integers(1, 14), st.integers(1, 14)),
    offered=st.lists(st.tuples(amounts, st.booleans()), max_size=9),
    budget=st.integers(0, 14),
)
def test_no_smaller_lawful_set_would_do(short, offered, budget):
    victims = [
        Victim(number, "law", {CPU: cpu, MEMORY: memory}, Counter({FUNDS: cpu * draws}))
        for number, ((cpu, memory), draws) in enumerate(offered)
    ]

    def will_do(chosen):
        return (
            sum(each.frees[CPU] for each in chosen) >= short[0]
            and sum(each.frees[MEMORY] for each in chosen) >= short[1]
            and sum(each.draws[FUNDS] for each in chosen) <= budget
        )

    sizes = range(1, len(victims) + 1)
    least = next((n for n in sizes if any(map(will_do, combinations(victims, n)))), None)
    chosen = fewest({CPU: short[0], MEMORY: short[1]}, victims, {FUNDS: budget})
    assert (chosen and len(chosen)) == least
    assert chosen is None or will_do(chosen)
