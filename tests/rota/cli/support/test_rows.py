"""The rows of the listings."""

from rota.cli.support.rows import QUEUE_COLUMNS, details, queue_row, without_counted_tasks
from rota_events import inputs
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_events.protocol.views import view_jobs, view_queues
from tests.services.scheduler.core.bench import Bench
from tests.support.scenarios import play

TWO_USERS = """
config: {half_life: 1h, queues: {default: {fair_users: true}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 12}}
  - {at: 0, type: job.submit, user: bob, resources: {cpu: 4}, duration: 1h}
  - {at: 0, type: job.submit, user: ann, resources: {cpu: 8}, duration: 1h}
"""


def test_one_half_life_of_use_shows_as_half_of_what_was_held():
    (view,) = view_queues(play(TWO_USERS).world.leader.state)
    row = dict(zip(QUEUE_COLUMNS, queue_row(view), strict=True))
    assert row["PAST USAGE"] == "cpu 6 (ann: cpu 4; bob: cpu 2)"


def test_a_task_keeps_its_row_unless_its_arrays_row_says_the_same():
    bench, spec = Bench(), JobSpec(array=ArraySpec(ranges=[(1, 2000, 1)]), fake=Fake())
    bench.decide(inputs.Submit(jobs=[spec], key="k", test=True))

    def rows_after(request, job, but=(), **fields):
        bench.decide(request(jobs=[job], test=True, **fields))
        views = view_jobs(bench.state, bench.state.jobs.values())
        return {view.job: details(view) for view in without_counted_tasks(views, but)}

    assert rows_after(inputs.Hold, "j1.5") == {"j1": "2,000 queued", "j1.5": "held"}
    assert rows_after(inputs.Hold, "j1") == {"j1": "2,000 queued; held"}
    assert list(rows_after(inputs.Hold, "j1", but={"queued"})) == ["j1", "j1.5"]
    assert list(rows_after(inputs.Reprioritize, "j1.5", priority=9)) == ["j1", "j1.5"]


def test_an_arrays_row_gives_the_count_of_its_cancelled_tasks_once():
    bench, spec = Bench(), JobSpec(array=ArraySpec(ranges=[(1, 2, 1)]), fake=Fake())
    bench.decide(inputs.Submit(jobs=[spec], key="k", test=True))
    ended = bench.decide(inputs.Cancel(jobs=["j1.1", "j1.2"], test=True)).finished
    array = view_jobs(bench.state, ended)[0]
    assert (array.reason, details(array)) == ("2 of 2 tasks were cancelled", "2 cancelled")
