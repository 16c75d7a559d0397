"""Every axis of the growth benchmark keeps to its bound, by a count of calls and not by time."""

import cProfile

import pytest

from benchmarks import growth
from benchmarks.timed_core import TimedCore


@pytest.fixture(autouse=True)
def count_calls(monkeypatch):
    def calls_of(core, action, *arguments):
        with cProfile.Profile() as profile:
            action(*arguments)
        return sum(entry.callcount for entry in profile.getstats())

    monkeypatch.setattr(TimedCore, "cost_of", calls_of)
    monkeypatch.setattr(growth, "EXITS", 5)


@pytest.mark.parametrize("axis", [axis for axis, _ in growth.EACH_EXIT.values()])
def test_an_exit_costs_no_more_with_more_jobs(axis):
    small = 1200 if axis is growth.tied_jobs else 300  # Each node must have more than are listed.
    assert axis(4 * small) < 1.5 * axis(small)


@pytest.mark.parametrize("axis", [axis for axis, _ in growth.WHOLE_RUNS.values()])
def test_a_whole_run_costs_in_proportion_to_its_size(axis):
    assert axis(400) < 4.8 * axis(100)


def test_the_orders_of_a_gang_share_one_list_of_its_nodes(monkeypatch):
    orders, obey = [], TimedCore._obey
    monkeypatch.setattr(TimedCore, "_obey", lambda c, order: orders.append(order) or obey(c, order))
    growth.gang(8)
    members = [order for order in orders if not order.placeholder]
    assert len(members) == 8 and len(members[0].nodes) == 8
    assert len({(id(order.nodes), id(order.addresses)) for order in members}) == 1
