"""Victims cost the least that will do: compared with trying every set."""

from itertools import combinations
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from rota_services.scheduler.core.preemption.victims import Victim, cheapest_victims

amounts = st.tuples(st.integers(0, 6), st.integers(0, 6))
CPU, MEMORY, FUNDS = ("node", "cpu"), ("node", "memory"), ("queue", "cpu")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    short=st.tuples(st.integers(1, 14), st.integers(1, 14)),
    offered=st.lists(
        st.tuples(st.integers(0, 2), amounts, st.booleans(), st.integers(0, 20)),
        min_size=4,
        max_size=9,
    ),
    budget=st.integers(0, 14),
)
def test_no_lawful_set_loses_less_from_the_highest_priority_down(short, offered, budget):
    victims = [
        Victim(
            SimpleNamespace(priority=priority),
            "law",
            {CPU: cpu, MEMORY: memory},
            {FUNDS: cpu * draws},
            work,
        )
        for priority, (cpu, memory), draws, work in offered
    ]

    def will_do(chosen):
        return (
            sum(each.frees[CPU] for each in chosen) >= short[0]
            and sum(each.frees[MEMORY] for each in chosen) >= short[1]
            and sum(each.draws[FUNDS] for each in chosen) <= budget
        )

    def cost(chosen):
        works = ([each.work for each in chosen if each.job.priority == p] for p in (2, 1, 0))
        return [(sum(each), len(each)) for each in works]

    every_set = (each for size in range(len(victims)) for each in combinations(victims, size + 1))
    least = min(map(cost, filter(will_do, every_set)), default=None)
    chosen = cheapest_victims({CPU: short[0], MEMORY: short[1]}, victims, {FUNDS: budget})
    assert (chosen and cost(chosen)) == least
    assert chosen is None or will_do(chosen)
