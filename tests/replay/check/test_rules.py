import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events.facts import Entry
from rota_replay.check import RULES, Checker, check
from tests.replay.check.cases import CASES, EVERY_FACT, GONE, KEEP, URGENT, by
from tests.support.stories import busy_log, tell


@pytest.mark.parametrize("name", CASES)
def test_reports_the_marked_facts_and_no_others(name):
    entries, marks = tell(CASES[name])
    findings = check(entries)
    assert [(each.rule, each.seq) for each in findings.violations] == marks
    assert findings.events == len(entries)


def test_every_rule_has_a_story_that_breaks_it():
    assert {rule for story in CASES.values() for rule, _ in tell(story)[1]} == set(RULES)


def test_room_may_be_kept_later_in_the_decision_that_released_the_victim():
    entries, _ = tell([URGENT, by("priority"), GONE[0], KEEP, GONE[1]])
    one_decision = [entry._replace(at_us=0) for entry in entries[:-1]]
    assert not check([*one_decision, entries[-1]]).violations


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_any_jumble_is_judged_alike_at_once_and_fact_by_fact(random):
    entries = [Entry(seq, seq, fact) for seq, fact in enumerate(random.sample(EVERY_FACT, 80), 1)]
    checker = Checker()
    one_by_one = [each for entry in entries for each in checker.feed(entry)]
    assert sorted(one_by_one, key=lambda each: each.seq) == check(entries).violations
    assert all(0 < seq < each.seq for each in one_by_one for seq in each.related)


def test_only_ids_remain_of_finished_work():
    checker = Checker()
    assert not checker.feed_all(tell(busy_log(500, nodes=1, slots=2))[0])
    books = checker.books
    assert (len(books.jobs), len(books.allocations), books.waiting) == (2, 2, {})
    assert len(books.finished) == len(books.released) == 498
