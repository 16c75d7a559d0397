"""Which reorderings of a log are harmless, and how differences are counted."""

from random import Random

import pytest

from rota_events import facts
from rota_events.facts import Entry
from rota_events.times import SECOND
from rota_replay.inspect.alignment import align, describe_facts
from tests.support.sample_logs import busy_entries

FACTS = {
    "lock": lambda job: facts.JobLocked(job=job, token=1),
    "end": lambda job: facts.JobFinished(job=job, outcome="succeeded"),
    "remove": lambda node: facts.NodeRemoved(node=node),
}


def described(story, gap_s):
    told = (FACTS[word.split(":")[0]](word.split(":")[1]) for word in story.split())
    return list(describe_facts(Entry(n, n * gap_s * SECOND, each) for n, each in enumerate(told)))


@pytest.mark.parametrize(
    ("first", "second", "gap_s", "differences"),
    [
        ("end:a end:b end:c", "end:c end:a end:b", 60, 0),
        ("end:a lock:c end:b lock:d", "end:a end:b lock:c lock:d", 0, 0),
        ("end:a lock:c end:b lock:d", "end:a end:b lock:c lock:d", 60, 1),
        ("lock:a lock:b", "lock:b lock:a", 0, 1),
        ("lock:a end:a", "end:a lock:a", 0, 1),
        ("end:a remove:n", "remove:n end:a", 0, 1),
        ("lock:a lock:b lock:c lock:d", "lock:x lock:b lock:c lock:d", 0, 2),
        ("lock:a", "", 0, 1),
    ],
)
def test_what_counts_as_a_difference(first, second, gap_s, differences):
    sides = described(first, gap_s), described(second, gap_s)
    assert len(align(*sides).mismatches) == len(align(*sides[::-1]).mismatches) == differences


@pytest.mark.parametrize("seed", range(5))
def test_dropped_facts_are_the_only_differences(seed):
    whole = list(describe_facts(busy_entries()))
    texts = [each.text for each in whole]
    unique = [each for each in whole if texts.count(each.text) == 1]
    dropped = Random(seed).sample(unique, 4)
    found = align(whole, [each for each in whole if each not in dropped])
    assert found.same == len(whole) - 4
    assert {each.first.text for each in found.mismatches} == {each.text for each in dropped}
