"""Victims are as few as will do: compared with trying every set."""

from itertools import combinations
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from rota_services.scheduler.core.preemption.victims import Victim, fewest_victims

amounts = st.tuples(st.integers(0, 6), st.integers(0, 6))
CPU, MEMORY, FUNDS = ("node", "cpu"), ("node", "memory"), ("queue", "cpu")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    short=st.tuples(st.integers(1, 14), st.integers(1, 14)),
    offered=st.lists(st.tuples(st.integers(0, 2), amounts, st.booleans()), max_size=9),
    budget=st.integers(0, 14),
)
def test_no_smaller_lawful_set_would_do_nor_one_of_lower_priority(short, offered, budget):
    victims = [
        Victim(
            SimpleNamespace(priority=priority),
            "law",
            {CPU: cpu, MEMORY: memory},
            {FUNDS: cpu * draws},
        )
        for priority, (cpu, memory), draws in sorted(offered, key=lambda each: each[0])
    ]

    def will_do(chosen):
        return (
            sum(each.frees[CPU] for each in chosen) >= short[0]
            and sum(each.frees[MEMORY] for each in chosen) >= short[1]
            and sum(each.draws[FUNDS] for each in chosen) <= budget
        )

    def cost(chosen):
        return len(chosen), max(each.job.priority for each in chosen)

    every_set = (each for size in range(len(victims)) for each in combinations(victims, size + 1))
    least = min(map(cost, filter(will_do, every_set)), default=None)
    chosen = fewest_victims({CPU: short[0], MEMORY: short[1]}, victims, {FUNDS: budget})
    assert (chosen and cost(chosen)) == least
    assert chosen is None or will_do(chosen)
