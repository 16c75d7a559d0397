import pytest

from rota_events.errors import BadInput
from rota_replay.check import check
from rota_replay.check import rule as own_rule
from rota_replay.transform.shrink import renumber, shrink
from tests.replay.check.cases import CASES, MISSING, look
from tests.support import stories as s
from tests.support.stories import busy_log, tell

BROKEN = [(name, rule) for name, story in CASES.items() for rule in dict(tell(story)[1])]


def broken_by(entries):
    return {each.rule for each in check(entries).violations}


def assert_minimal(entries, rule):
    assert [entry.seq for entry in entries] == list(range(1, len(entries) + 1))
    assert broken_by(entries) == {rule}
    for index in range(len(entries)):
        assert broken_by(renumber(entries[:index] + entries[index + 1 :])) != {rule}


@pytest.mark.parametrize(("name", "rule"), BROKEN)
def test_every_violation_shrinks_to_a_minimal_log(name, rule):
    assert_minimal(shrink(tell(CASES[name])[0], rule).entries, rule)


def test_the_real_culprits_are_found_among_thousands():
    story = [*busy_log(1000, nodes=2, slots=12), s.running("late", node="n0"), s.lock("stranger")]
    result = shrink(tell(story)[0])
    assert_minimal(result.entries, "node-capacity")
    jobs = {entry.fact.job for entry in result.entries[1:]}
    assert jobs == {"late", *(f"j{number}" for number in range(976, 1000, 2))}


def test_two_rules_broken_by_one_fact_are_parted():
    entries, _ = tell([s.node(), s.on("held"), s.running("a", 3), s.running("b", 3)])
    assert_minimal(shrink(entries, "node-capacity").entries, "node-capacity")
    assert_minimal(shrink(entries, "node-in-service").entries, "node-in-service")


ONE_CORE = [s.node(), s.queue("q", max={"cpu": 1})]
REMOVED = [s.node(), s.submit("a"), s.on("removed")]
ON_A_GPU = [s.submit("a"), s.lock("a"), s.allocate("a", gpus=["0"])]
TWICE_DISPLACED = [s.submit("a"), s.lock("a"), s.unlock("a"), s.unlock("a")]


@pytest.mark.parametrize(
    ("story", "rule", "mended"),
    [
        ([ONE_CORE, s.running("a", 5)], "queue-max", [1]),
        ([ONE_CORE, ON_A_GPU, s.allocate("b", job="a", gpus=["0"])], "queue-max", [6]),
        ([REMOVED, s.allocate("a")], "node-in-service", [4]),
        ([REMOVED, s.finish("a"), s.allocate("a", 9)], "node-in-service", [1, 4]),
        ([s.submit("a"), s.allocate("a")], "one-live-attempt", [2]),
        ([s.node(), s.allocate("a", 9)], "node-capacity", [2, 3]),
        (TWICE_DISPLACED, "no-lock-flapping", [4, 5]),
    ],
)
def test_rules_that_no_cut_parts_are_parted_by_a_mend(story, rule, mended):
    result = shrink(tell(story)[0], rule)
    assert_minimal(result.entries, rule)
    assert (result.mended, result.inseparable) == (mended, [])


def test_rules_that_cannot_be_parted_are_named():
    any_lock = own_rule("any-lock", "job.locked")(lambda fact, books: "It is locked.")
    entries, _ = tell([s.submit("a"), s.lock("a"), s.lock("a")])
    assert shrink(entries, "one-live-attempt", [any_lock]).inseparable == ["any-lock"]


def test_a_stale_look_stays_stale():
    noise = busy_log(50)
    start = len(tell(noise)[0]) + 5
    entries, _ = tell([noise, s.node(), s.running("a"), look(start - 1), MISSING])
    result = shrink(entries, keep_related=True)
    [violation] = check(result.entries).violations
    assert "began at seq 4, before its dispatch or start at seq 5" in violation.message


def test_first_seen_order_survives_the_loss_of_what_seen_pointed_at():
    story = [busy_log(20), s.submit("a", seen=7), s.submit("b", seen=6), s.lock("a")]
    assert_minimal(shrink(tell(story)[0]).entries, "first-seen-order")


@pytest.mark.parametrize(
    ("story", "rule", "message"),
    [
        ([s.node()], None, "breaks no rule"),
        ([s.lock("a")], "one-fate", "it breaks known-references"),
        ([s.lock("a")], "one-fat", "did you mean 'one-fate'"),
    ],
)
def test_says_why_there_is_nothing_to_shrink(story, rule, message):
    with pytest.raises(BadInput, match=message):
        shrink(tell(story)[0], rule)
