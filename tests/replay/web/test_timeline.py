"""What a timeline holds for the page to draw."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events.facts import Entry
from rota_replay.check import check
from rota_replay.web import chart
from rota_replay.web.timeline import NONE
from tests.replay.check.cases import EVERY_FACT
from tests.support import stories as s

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def changes(steps):
    return list(zip(steps.at, steps.value, strict=True))


def test_a_bar_has_each_stage_of_its_allocation():
    story = [s.node(), s.running("a", 3), s.stop("a"), s.release("a"), s.running("b", 2)]
    first, second = chart(s.tell(story)[0], "").nodes[0].bars
    assert (first.made, first.started, first.stopping, first.released) == (3, 4, 5, 6)
    assert (first.low, first.high, second.low, second.high) == (0, 3, 0, 2)
    assert second.released == NONE


def test_a_parent_queue_sums_usage_and_waiting_tasks():
    story = [
        s.node(),
        s.array("r", 5, queue="p.x"),
        s.running("r.0", 2, queue="p.x", array="r", index=0),
        s.submit("b", queue="p.y"),
        s.release("r.0"),
        s.unlock("r.0", reason="lost"),
        s.finish("r.0"),
        s.fact("array.finished", job="r", outcome="cancelled"),
    ]
    [parent] = [queue for queue in chart(s.tell(story)[0], "").queues if queue.name == "p"]
    assert changes(parent.used["cpu"]) == [(4, 2), (7, None)]
    assert changes(parent.waiting)[-5:] == [(3, 4), (6, 5), (8, 6), (9, 5), (10, 1)]


@seeded
@given(st.randoms(use_true_random=True))
def test_any_jumble_of_facts_is_charted_with_its_violations(random):
    entries = [Entry(seq, seq, fact) for seq, fact in enumerate(random.sample(EVERY_FACT, 80), 1)]
    timeline = chart(entries, "")
    assert timeline.violations == check(entries).violations
    assert all(count >= 0 for queue in timeline.queues for count in queue.waiting.value)
