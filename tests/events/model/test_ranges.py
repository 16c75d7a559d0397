"""Ranges of indexes behave as the sets that they stand for."""

from random import Random

from rota_events.model import ranges


def members(some):
    return sorted(index for first, last, step in some for index in range(first, last + 1, step))


def random_ranges(rng):
    found = []
    for _ in range(rng.randrange(5)):
        first = rng.randrange(40)
        each = (first, first + rng.randrange(30), rng.choice([1, 1, 2, 3, 6]))
        if not set(members([each])) & set(members(found)):
            found.append(each)
    return found


def test_each_operation_agrees_with_sets():
    rng = Random(1)
    for _ in range(1500):
        ours, theirs, index = random_ranges(rng), random_ranges(rng), rng.randrange(70)
        one, other = set(members(ours)), set(members(theirs))
        assert members(ranges.shared(ours, theirs)) == sorted(one & other)
        assert members(ranges.without(ours, theirs)) == sorted(one - other)
        assert ranges.holds(ours, index) == (index in one)
        (ranges.take if index in one else ranges.put)(ours, index)
        assert members(ours) == sorted(one ^ {index})


def test_millions_of_indexes_stay_a_few_ranges():
    assert ranges.without([(0, 10**7, 2)], [(5, 10**6, 1)]) == [(0, 4, 2), (10**6 + 2, 10**7, 2)]
    grown = []
    for index in range(0, 300, 3):
        ranges.put(grown, index)
    assert grown == [(0, 297, 3)]
