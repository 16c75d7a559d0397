"""The forms of a job reference, and what each resolves to."""

import pytest

from rota_events.model import references
from rota_events.state import State
from rota_events.state.finished import MemoryHistory
from rota_events.state.fold import apply
from tests.support import stories as s


def meaning(story, ref, user=""):
    state, history = State(), MemoryHistory()
    for entry in s.tell(story)[0]:
        history.add([], filter(None, [apply(state, *entry)]))
    match = references.resolve(state, history.finished, ref, user)
    return match and (match.job.id, match.job.state)


@pytest.mark.parametrize(
    ("ref", "parts"),
    [
        ("j3.9", ("j3", 9)),
        ("pack[9]", ("pack", 9)),
        ("a[1][2]", ("a[1]", 2)),
        ("two\nlines[0]", ("two\nlines", 0)),
        *((ref, None) for ref in ("", "j3", "[9]", "pack[]", "pack[-1]", "j3.", "j3.\u0663")),
        (f"pack[{'9' * 17}]", None),
    ],
)
def test_a_task_is_parsed_into_its_array_and_index(ref, parts):
    assert references.parse_task(ref) == parts


def test_an_id_wins_over_a_later_name_even_once_it_has_finished():
    story = [s.submit("j1"), s.submit("j2", name="j1")]
    assert meaning(story, "j1") == ("j1", "queued")
    assert meaning([*story, s.finish("j1")], "j1") == ("j1", "succeeded")


def test_a_name_means_the_users_latest_job_or_else_anybodys():
    users = enumerate(("ann", "ann", "bob"), 1)
    story = [*(s.submit(f"j{n}", name="x", user=user) for n, user in users), s.finish("j2")]
    assert meaning(story, "x", "ann") == ("j2", "succeeded")
    assert meaning(story, "x", "eve") == ("j3", "queued")


def test_a_task_is_found_in_the_latest_array_that_has_it():
    story = [s.array("j1", 10, name="pack"), s.array("j2", 3, name="pack")]
    assert meaning(story, "pack[2]") == ("j2.2", "queued")
    assert meaning(story, "pack[9]") == ("j1.9", "queued")
    assert meaning(story, "pack[10]") is None
    assert meaning(story, "pack.2") is None


def test_a_task_that_was_cancelled_with_its_array_is_still_found():
    story = [s.array("j1", 10, name="pack"), s.job("cancelling", "j1")]
    ended = [*story, s.fact("array.finished", job="j1", outcome="cancelled")]
    for ref in ("pack[9]", "j1.9"):
        assert meaning(story, ref) == meaning(ended, ref) == ("j1.9", "cancelled")


def test_a_task_of_another_schedulers_log_is_found_by_its_arrays_id():
    assert meaning([s.array("render", 5)], "render.3") == ("render.3", "queued")


def test_the_empty_reference_does_not_mean_a_nameless_job():
    assert meaning([s.submit("j1"), s.submit("j2"), s.finish("j2")], "") is None
