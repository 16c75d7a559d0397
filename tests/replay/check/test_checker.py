"""What the checker is asked to check, what it warns of, and what users' rules remember."""

from pathlib import Path

import pytest

from rota.pytest_plugin import assert_clean
from rota_events.errors import BadInput
from rota_replay.check import RULES, Checker, check, load_rules, rule
from rota_replay.check.needs import NEEDS
from rota_replay.explore.campaign import Case
from rota_replay.simulator.run import simulate
from rota_replay.transform.shrink import shrink
from tests.replay.check.cases import CASES
from tests.support import stories as s

TWO_FAULTS = [s.node(cpu=1), s.running("a", cpu=2), s.on("removed")]


def broken(story, **options):
    return [each.rule for each in Checker(**options).run(s.tell(story)[0]).violations]


def test_only_and_ignore_choose_the_rules():
    assert broken(TWO_FAULTS) == ["node-capacity", "drain-before-remove"]
    assert broken(TWO_FAULTS, only=["drain-before-remove"]) == ["drain-before-remove"]
    assert broken(TWO_FAULTS, ignore=["drain-before-remove"]) == ["node-capacity"]
    with pytest.raises(BadInput, match="did you mean 'one-fate'"):
        Checker(only=["one-fat"])
    with pytest.raises(BadInput, match="nothing to check"):
        Checker(only=["one-fate"], ignore=["one-fate"])


def test_a_rule_that_a_log_breaks_is_never_called_unexercised():
    assert NEEDS.keys() == RULES.keys()
    for name, story in CASES.items():
        findings = check(s.tell(story)[0])
        assert not {each.rule for each in findings.violations} & {*findings.unexercised}, name
    idle = check(s.tell([s.node(), s.running("a")])[0]).unexercised
    assert "term-before-kill" in idle
    assert "node-capacity" not in idle


def test_an_unknown_word_is_warned_of_once():
    story = [
        s.node(),
        s.running("a"),
        s.running("b"),
        s.stop("a", "Preempt"),
        s.stop("b", "Preempt"),
    ]
    story.append(s.then("signalled", "a", signal="die"))
    first, second = check(s.tell(story)[0]).warnings
    assert first.startswith("seq 10: ")
    assert "'Preempt'" in first
    assert "did you mean 'preempted'" in first
    assert "signal 'die'" in second


@pytest.mark.parametrize("seed", range(1, 13))
def test_any_tail_of_a_clean_log_is_clean_as_a_partial_one(seed):
    entries = []
    followers = [lambda link, finished: entries.extend(link.record.entries())]
    simulate(Case(seed).scenario(None), followers=followers)
    assert check(entries).warnings == []
    for start in range(1, len(entries), 3):
        assert Checker(partial=True).run(entries[start:]).violations == [], start


def test_a_partial_log_is_still_checked_from_each_first_mention():
    story = [s.allocate("a"), s.on("removed"), s.release("old"), s.release("old")]
    story += [s.finish("b"), s.lock("b")]
    assert broken(story, partial=True) == ["drain-before-remove", "one-fate", "final-is-final"]


IN_A_GLOBAL = """
from rota_replay.check import rule

users = set()

@rule("one-job-each", "job.submitted")
def one_job_each(fact, books):
    again = fact.user in users
    users.add(fact.user)
    return "again" if again else None
"""
IN_ITS_DICT = IN_A_GLOBAL.replace("books)", "books, users)").replace(".add(", ".setdefault(")


@pytest.mark.parametrize("source", [IN_A_GLOBAL, IN_ITS_DICT], ids=["global", "dict"])
def test_a_rule_remembers_one_log_only(source, tmp_path: Path):
    (tmp_path / "rules.py").write_text(source)
    rules = load_rules([tmp_path / "rules.py"])
    entries, _ = s.tell([s.submit(name, user=name[0]) for name in ("a1", "b1", "c1", "b2")])
    assert [[each.seq for each in check(entries, rules).violations] for _ in "12"] == [[4], [4]]
    assert shrink(entries, rules=rules).kept == [2, 4]
    with pytest.raises(AssertionError, match="one-job-each at 4"):
        assert_clean(entries, [tmp_path / "rules.py"])


def test_shrink_writes_no_log_that_does_not_break_the_rule():
    late = rule("late", "job.submitted")(lambda fact, books: "late" if books.seq > 2 else None)
    with pytest.raises(BadInput, match="does not break late"):
        shrink(s.tell([s.submit(name) for name in "abc"])[0], rules=[late])


def test_a_simulation_checks_the_users_rules():
    none = rule("no-starts", "allocation.started")(lambda fact, books: "it started")
    assert {each.rule for each in simulate(Case(1).scenario(None), rules=[none]).violations} == {
        "no-starts"
    }
