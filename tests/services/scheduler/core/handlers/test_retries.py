"""Retrying jobs in one request. Unless a node joins, only requests end jobs."""

import pytest

from rota_events import inputs
from rota_events.log.sqlite.database import CAUSE, HAS_CAUSE
from rota_events.log.sqlite.writer import LogWriter
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, MEMORY
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_services.scheduler.core.handlers import retry_plan
from rota_services.scheduler.details import job_details
from tests.services.scheduler.core.bench import Bench
from tests.services.scheduler.core.handlers.test_dependencies import exits

MORE = {"resources": {MEMORY: 1 << 30}}


def job(name, tasks=0, **fields):
    array = ArraySpec(ranges=[(0, tasks - 1, 1)]) if tasks else None
    return JobSpec(name=name, command="work", array=array, **fields)


class Lab(Bench):
    def submit(self, *specs, user="ann"):
        [reply] = self.decide(
            inputs.Submit(jobs=list(specs), key=f"{self.state.seq}", user=user)
        ).replies
        assert not reply.error
        return reply.jobs

    def cancel(self, *jobs):
        self.decide(inputs.Cancel(jobs=list(jobs)))

    def retry(self, *jobs, user="ann", **fields):
        """Return the new ids by the old, and keep the reply."""
        request = inputs.Retry(jobs=list(jobs), user=user, admin=user == "root", **fields)
        self.last = self.decide(request, twins=[self.refolded()])
        [self.reply] = self.last.replies
        return dict(zip(self.reply.retry_of, self.reply.jobs, strict=True))

    def refusal(self, *jobs, **fields):
        self.retry(*jobs, **fields)
        [fact] = self.last.facts
        return fact.reason

    def spec(self, job):
        return (self.state.jobs.get(job) or self.history.jobs[job]).spec

    def pending(self, array):
        return self.state.jobs[array].tasks.pending


@pytest.fixture
def lab():
    return Lab()


def test_only_the_named_job_is_changed_and_its_dependants_follow_it(lab):
    last, middle, first = lab.submit(
        job("last", after=["middle"]), job("middle", after=["first"]), job("first")
    )
    lab.cancel(first)
    new = lab.retry("first", **MORE)
    assert new == {first: "j4", middle: "j5", last: "j6"}
    assert [lab.spec(each).after for each in new.values()] == [[], ["j4"], ["j5"]]
    assert lab.spec("j4").resources == {CPU: 1000, MEMORY: 1 << 30}
    assert lab.spec("j5").resources == {CPU: 1000}
    assert lab.retry(first, **MORE) == new and lab.last.facts == []
    assert "give them to `rota update j4`" in lab.refusal(first, retries=3)


def test_if_one_job_cannot_be_retried_none_is(lab):
    lab.decide(inputs.Configure(config=Config(queues={"old": QueueConfig()})))
    lab.submit(job("first"), job("second", after=["first"], queue="old"))
    lab.cancel("first")
    lab.decide(inputs.Configure(config=Config()))
    assert lab.refusal("first").startswith("j2 cannot be retried, so no job is: ")
    assert "only 5 bytes" in lab.refusal("first", resources={MEMORY: 5})
    lab.decide(inputs.Configure(config=Config(queues={"old": QueueConfig()}, max_jobs=1)))
    assert "max_jobs is 1" in lab.refusal("first")


def test_only_the_owner_or_an_admin_retries_and_the_job_stays_its_owners(lab):
    [anns] = lab.submit(job("anns"))
    [bobs] = lab.submit(job("bobs", after=[anns]), user="bob")
    lab.cancel(anns)
    assert "belongs to ann" in lab.refusal(anns, user="bob")
    other = [job("anns", retry_of=anns)]
    assert "no job of yours" in lab.refusal(anns, user="root", specs=other)
    assert lab.retry(anns) == {anns: "j3"}
    assert "belongs to bob" in lab.reply.notes[0]
    assert lab.retry(anns, user="root") == {anns: "j3", bobs: "j4"}
    assert (lab.state.jobs["j4"].user, lab.spec("j4").after) == ("bob", ["j3"])


def test_what_a_sender_puts_in_the_plan_is_not_believed(lab):
    lab.cancel(*lab.submit(job("own")))
    forged = inputs.PlannedRetry(job="j1", user="bob", key="k", spec=job("forged"))
    lab.retry("own", planned=[forged])
    assert [(each.name, each.user) for each in lab.state.jobs.values()] == [("own", "ann")]


def test_a_test_event_cannot_make_real_work(lab):
    lab.decide(inputs.Submit(jobs=[job("fake", fake=Fake())], key="k", user="ann", test=True))
    lab.cancel("fake", *lab.submit(job("real")))
    assert "test events cannot touch" in lab.refusal("real", test=True)
    real = [job("fake", retry_of="j1")]
    assert "between a test job and a real one" in lab.refusal("fake", test=True, specs=real)


def test_a_task_is_retried_once_whether_alone_or_with_its_array(lab):
    sweep, merge = lab.submit(job("sweep", 4), job("merge", after=["sweep"]))
    lab.cancel(sweep)
    assert lab.retry("sweep[1]", **MORE) == {"j1.1": "j3"}
    assert lab.retry(sweep) == {sweep: "j4", merge: "j5"}
    assert (lab.pending("j3"), lab.pending("j4")) == ([(1, 1, 1)], [(0, 0, 1), (2, 3, 1)])
    assert sorted(lab.spec("j5").after) == ["j3", "j4"]
    assert lab.retry("j1.2") == {"j1.2": "j4.2"} and lab.last.facts == []


def test_retrying_the_last_of_an_arrays_tasks_brings_back_what_waited_for_it(lab):
    lab.submit(job("sweep", 2), job("merge", after=["sweep"]))
    lab.cancel("sweep")
    assert lab.retry("j1.0") == {"j1.0": "j3"}
    assert lab.retry("j1.1") == {"j1.1": "j4", "j2": "j5"}
    assert sorted(lab.state.jobs["j5"].after) == ["j3", "j4"]


def test_the_failed_tasks_of_a_running_array_are_retried_together_and_once(lab):
    def fail(*tasks):
        lab.decide(exits([a for a in lab.state.allocations.values() if a.job in tasks], 1))

    def retried_as(task):
        ended = lab.history.jobs[task]
        return job_details(lab.state, lab.history, lambda _: (), ended, 0).retried_as

    lab.decide(inputs.Join(node="n", incarnation=1, batch=1, home="h", capacity={CPU: 5000}))
    lab.submit(job("sweep", 5, throttle=5), job("merge", after=["sweep"]))
    lab.submit(job("plot", after=["sweep[3]"]))
    assert lab.retry("j1") == {} and "none of its tasks has failed" in lab.reply.notes[0]
    fail("j1.1", "j1.2", "j1.3")
    assert lab.retry("j1", "j1.2", **MORE) == {"j1.2": "j5", "j1.1": "j4", "j3": "j6"}
    assert lab.state.jobs["j4"].tasks.indexes == [(1, 1, 1), (3, 3, 1)]
    assert lab.spec("j4").throttle == 5
    assert (lab.spec("j4").resources[MEMORY], lab.spec("j6").after) == (1 << 30, ["j4.3"])
    assert [retried_as(f"j1.{index}") for index in (1, 2, 3)] == ["j4.1", "j5", "j4.3"]
    assert lab.retry("j1", **MORE) == {"j1.2": "j5", "j1.1": "j4"} and lab.last.facts == []
    assert lab.retry("j1.3")["j1.3"] == "j4.3" and lab.last.facts == []
    assert "without these changes" in lab.refusal("j1", retries=1)
    fail("j1.0", "j1.4")
    assert lab.retry("j1", **MORE) == {"j3": "j6", "j1": "j7", "j2": "j8"}
    assert lab.pending("j7") == [(0, 0, 1), (4, 4, 1)]
    assert sorted(lab.spec("j8").after) == ["j4", "j5", "j7"]


def test_an_id_in_slurms_form_gets_a_hint(lab):
    assert lab.refusal("7_3").endswith("an id is written as j7.3")


def test_two_requests_in_one_decision_run_no_task_twice(lab):
    lab.cancel(*lab.submit(job("sweep", 3)))
    first, second = lab.decide(
        *(inputs.Retry(jobs=[ref], user="ann") for ref in ("j1.1", "j1"))
    ).replies
    assert first.jobs == ["j2"] and "try again" in second.error


def test_every_kind_of_dependency_leads_to_the_retry(lab):
    lab.submit(
        job("fit", 3),
        job("each", 3, after_each=["fit"], throttle=2),
        job("tidy", after_any=["fit"]),
        job("alarm", after_failed=["fit"]),
    )
    lab.cancel("tidy", "alarm")
    assert lab.retry("tidy") == {"j3": "j5"} and lab.spec("j5").after_any == ["j1"]
    lab.cancel("j5", "fit")
    new = lab.retry("fit", "tidy", "alarm")
    fit, each = new["j1"], lab.spec(new["j2"])
    assert (each.after_each, each.throttle) == ([fit], 2)
    assert lab.spec(new["j5"]).after_any == lab.spec(new["j4"]).after_failed == [fit]


def test_a_dependency_that_is_already_met_is_not_waited_for_again(lab):
    lab.submit(job("fit"), job("alarm", after_failed=["fit"]))
    lab.cancel("fit", "alarm")
    assert lab.state.jobs[lab.retry("alarm")["j2"]].waiting


def test_a_job_that_waits_for_a_task_of_a_retry_that_is_doomed_is_cancelled_too(lab):
    lab.submit(job("first"), job("sweep", 2, after=["first"]))
    lab.submit(job("last", after=["sweep[1]"]))
    lab.cancel("first")
    assert lab.retry("sweep") == {"j2": "j4", "j3": "j5"}
    assert not lab.state.jobs and "j4 is cancelled and will not run" in lab.reply.notes[0]


def test_too_many_pairs_are_refused(lab, monkeypatch):
    monkeypatch.setattr(retry_plan, "MOST_DEPENDENCIES", 24)
    first = lab.submit(*[job("one")] * 5, *[job("two", after=["one"])] * 5)[:5]
    lab.cancel(*first)
    assert "more than 24 pairs" in lab.refusal(*first)


def test_a_retry_looks_at_no_more_jobs_in_a_longer_past(lab):
    class Counted(dict):
        reads = 0

        def get(self, job):
            Counted.reads += 1
            return super().get(job)

    def reads_of_a_retry():
        lab.submit(job("first"), job("second", after=["first"]))
        lab.cancel("first")
        lab.history.jobs, Counted.reads = Counted(lab.history.jobs), 0
        assert len(lab.retry("first")) == 2
        return Counted.reads

    short = reads_of_a_retry()
    lab.cancel("first", *lab.submit(*[job("first"), job("other")] * 100))
    assert reads_of_a_retry() == short > 0


def test_dependants_are_found_by_an_index_even_in_an_older_log(tmp_path):
    with LogWriter(tmp_path / "log.db") as log:
        log.write_connection.execute("DROP INDEX finished_by_cause")
    with LogWriter(tmp_path / "log.db") as log:
        where = f"{HAS_CAUSE} AND {CAUSE} >= 'j1' AND {CAUSE} < 'j1/'"
        [(*_, plan)] = log.query(f"EXPLAIN QUERY PLAN SELECT body FROM finished WHERE {where}")
    assert "SEARCH finished USING INDEX finished_by_cause" in plan
