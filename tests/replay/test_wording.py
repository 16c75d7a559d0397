"""Every type of fact has words, and `history`, `why` and the page all use the same ones."""

import msgspec
import pytest

from rota_events.facts import FACT_TYPES
from rota_events.log.formats.jsonl import fact_lines
from rota_replay.inspect.explain import explain
from rota_replay.inspect.history import history_of
from rota_replay.web import chart
from rota_replay.wording import PHRASES, phrase, sentence
from tests.support import stories as s
from tests.support.filled import filled
from tests.support.simulated_logs import replayer_of


def test_every_type_of_fact_has_an_entry():
    assert set(PHRASES) == set(FACT_TYPES.values())


@pytest.mark.parametrize("kind", FACT_TYPES.values(), ids=FACT_TYPES)
def test_a_fact_reads_cleanly_with_all_of_its_fields_and_with_the_fewest(kind):
    info = msgspec.inspect.type_info(kind)
    everything = filled(info)
    fewest = {
        each.encode_name: everything[each.encode_name] for each in info.fields if each.required
    }
    for fields in (everything, fewest):
        text = sentence(msgspec.convert(fields, kind), lambda job: "", {})
        assert text == " ".join(text.split())
        assert not any(gap in text for gap in ("None", "()", " )", " ,", "[", "{"))
        assert len(text.split()) > 1
        assert text[-1] not in ":,"


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        (
            s.stop("a1", for_="j2", law="priority"),
            "low (j1) on n was preempted for urgent (j2), which has a higher priority",
        ),
        (s.stop("a9", "evicted"), "a9 was told to stop (evicted)"),
        (
            s.then("released", "a1", reason="exited", exit_code=3),
            "low (j1) on n exited with code 3",
        ),
        (s.release("a1"), "low (j1) on n exited"),
        (
            s.unlock("j1", for_="j3"),
            "low (j1) gave up token 1 and went back to its queue (displaced for j3)",
        ),
        (
            s.job("finished", "j1", outcome="cancelled", reason="cancelled by ann"),
            "low (j1) was cancelled by ann",
        ),
        (
            s.job("cancelling", "j1", cause="j2"),
            "low (j1) was to be cancelled because of urgent (j2)",
        ),
        (
            s.job("reserved", "j3", nodes=list("abcdefg")),
            "j3 was given a reservation on a, b, c, d, e and 2 more",
        ),
        (s.on("draining", deadline_us=2**62), f"node n was told to drain by {2**62}"),
    ],
)
def test_a_sentence_names_the_subject_and_the_other_job(fact, text):
    names = {"j1": "low", "j2": "urgent"}
    made = {"a1": s.allocate("a1", job="j1")}
    assert sentence(fact, lambda job: names.get(job, ""), made) == text


def test_history_why_and_the_page_say_the_same_of_a_fact(tmp_path):
    stop = s.stop("a", for_="b", law="guarantee")
    story = [s.node(), s.running("a", 4), s.submit("b", 4), stop, s.release("a", "preempted")]
    entries = s.tell([*story, s.unlock("a", reason="preempted")])[0]
    log = tmp_path / "log.jsonl"
    log.write_bytes(b"".join(fact_lines(entries)))
    expected = "a on n was preempted for b, whose queue is below its guarantee"
    with replayer_of(log) as replayer:
        assert expected in history_of(replayer, "a").sentences
        assert explain(replayer, "a").setbacks[0].chain[1].text == expected
    timeline = chart(entries, "")
    [position] = timeline.preemptions
    caption, other = timeline.facts.caption[position], timeline.facts.other[position]
    words = timeline.captions[caption][1], timeline.jobs[other].id, timeline.caption_ends[caption]
    assert words == phrase(stop)
    assert f"a on n {''.join(words)}" == expected


def test_a_lowered_max_and_a_failed_node_are_told_plainly():
    stop = s.stop("a", law="max", detail="queue lab is above its max")
    assert phrase(stop) == ("was preempted", "", ", because queue lab is above its max")
    unlocked = phrase(s.unlock("a", reason="lost", spends="node"))
    assert unlocked.rest == "), which counted as a failure of its node"
