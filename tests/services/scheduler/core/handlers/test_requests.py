"""Submissions and controls at their edges."""

import pytest

from rota_events import inputs
from rota_events.inputs import End
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from tests.services.scheduler.core.bench import Bench
from tests.services.scheduler.core.moves import told


@pytest.fixture
def bench():
    bench = Bench()
    bench.decide(joining("h"))
    return bench


def joining(home, incarnation=1):
    capacity = {"cpu_milli": 1000}
    return inputs.Join(node="n", home=home, incarnation=incarnation, capacity=capacity, test=True)


def submission(key, *specs, user="ann"):
    jobs = [JobSpec(fake=Fake(), **spec) for spec in specs or [{}]]
    return inputs.Submit(jobs=jobs, key=key, user=user, test=True)


def exiting(bench, code):
    [allocation] = bench.state.allocations.values()
    return told(bench.state, allocation, started=True, end=End(how="exited", exit_code=code))


def test_a_key_repeats_within_a_record_and_after_the_finish_but_not_across_users(bench):
    first, again = bench.decide(submission("k"), submission("k")).replies
    bench.decide(exiting(bench, 0))
    later, other = bench.decide(submission("k"), submission("k", user="bob")).replies
    assert [(r.jobs, r.repeat) for r in (first, again, later, other)] == [
        (["j1"], False),
        (["j1"], True),
        (["j1"], True),
        (["j2"], False),
    ]


def test_one_bad_job_keeps_out_its_whole_submission(bench):
    decision = bench.decide(submission("k", {"name": "pack"}, {"after": ["nobody"]}))
    assert decision.replies[0].error == "after: no job is called 'nobody'"
    assert [fact.type for fact in decision.facts] == ["input.refused"]


@pytest.mark.parametrize("same_record", [True, False])
def test_a_dependency_that_has_already_failed_cancels_with_the_cause(bench, same_record):
    bench.decide(submission("a", {"name": "parent"}))
    batch = [exiting(bench, 1), submission("b", {"after": ["parent"]})]
    for each in [batch] if same_record else zip(batch):
        bench.decide(*each)
    child = bench.history.finished("j2")
    assert (child.outcome, child.cause) == ("cancelled", "j1")


def test_a_failure_takes_down_a_chain_deeper_than_the_stack(bench):
    chain = [{"name": str(n), "after": [str(n - 1)] if n else []} for n in range(3000)]
    bench.decide(submission("k", *chain))
    assert len(bench.decide(exiting(bench, 1)).finished) == 3000


def test_a_million_tasks_are_one_fact_and_one_of_them_can_be_cancelled(bench):
    array = {"name": "sweep", "array": ArraySpec(ranges=[(0, 999_999, 1)])}
    assert len(bench.decide(submission("k", array)).facts) == 4
    assert bench.decide(inputs.Cancel(jobs=["sweep[77]"])).replies[0].jobs == ["j1.77"]
    assert bench.state.jobs["j1"].tasks.pending == [(1, 76, 1), (78, 999_999, 1)]
    assert len(bench.decide(inputs.Cancel(jobs=["sweep"])).facts) == 3


def test_a_name_means_ones_own_jobs_and_only_an_admin_reaches_anothers(bench):
    bench.decide(submission("k", {"name": "x"}), submission("k", {"name": "x"}, user="bob"))
    own, others, admins = bench.decide(
        inputs.Hold(jobs=["x"], user="bob", admin=False),
        inputs.Hold(jobs=["j1"], user="bob", admin=False),
        inputs.Hold(jobs=["j1"], user="bob"),
    ).replies
    assert (own.jobs, others.jobs, admins.jobs) == (["j2"], [], ["j1"])
    assert "belongs to ann" in others.error


def test_a_second_node_cannot_take_a_name_and_a_late_join_revives_no_removed_one(bench):
    assert bench.decide(joining("other", 7)).orders["n"].standing == "refused"
    bench.decide(inputs.RemoveNode(node="n"))
    assert bench.decide(joining("h")).orders["n"].standing == "removed"
    assert bench.decide(joining("h", 2)).orders["n"].standing == "member"
