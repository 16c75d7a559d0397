"""`details_of` and `sum_usage`, on simulated logs whose right answers can be worked out by hand."""

from functools import partial

import pytest
from msgspec.structs import replace

from rota_events import facts
from rota_events.log.about import indexed_facts_about
from rota_events.log.formats.jsonl import fact_lines
from rota_events.times import HOUR, SECOND
from rota_replay.inspect.details import details_of
from rota_replay.inspect.usage import sum_usage
from rota_services.scheduler import details
from tests.support.simulated_logs import agreed, export, record, replayer_of

STORY = """
config: {queues: {lab: {max: {cpu: 2}}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 9, memory: 16Gi, gpu: 1, licence: 1}}
  - {at: 0, type: job.submit, name: long, user: ann, duration: 2h,
     resources: {cpu: 2, memory: 4Gi, gpu: 0.5, licence: 1}}
  - {at: 0, type: job.submit, name: gang, user: bob, count: 2, duration: 1h}
  - {at: 0, type: job.submit, name: flaky, user: bob, duration: 1m, exit_code: 3, retries: 14,
     backoff: 0}
  - {at: 0, type: job.submit, name: sweep, user: cy, queue: lab, array: 0-2, duration: 1h}
  - {at: 30m, type: job.exit, name: "sweep[1]", exit_code: 9}
  - {at: 3h, type: job.submit, name: endless, user: dee, queue: lab, resources: {cpu: 2}}
  - {at: 4h, type: job.submit, name: waits, user: dee, queue: lab}
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The story as a SQLite log, and as text in which each process used one core and 1Gi."""
    log = record(STORY, tmp_path_factory.mktemp("story") / "log.db")
    measured, started = log.with_name("measured.jsonl"), {}

    def measure(entry):
        fact = entry.fact
        if isinstance(fact, facts.AllocationStarted):
            started[fact.allocation] = entry.at_us
        if isinstance(fact, facts.AllocationReleased) and fact.allocation in started:
            cpu_us = entry.at_us - started[fact.allocation]
            return entry._replace(fact=replace(fact, cpu_us=cpu_us, peak_memory_bytes=1 << 30))
        return entry

    with replayer_of(log) as indexed, replayer_of(export(log)) as text:
        measured.write_bytes(b"".join(fact_lines(map(measure, indexed.entries()))))
        with replayer_of(measured) as with_use:
            yield [indexed, text], with_use


def shown(logs, ref):
    return agreed(logs[0], lambda replayer: details_of(replayer, ref))


def test_use_is_set_against_what_was_asked_for(logs):
    use = details_of(logs[1], "long").use
    assert (use.ran_us, use.cores_used, use.cores_asked) == (2 * HOUR, 1, 2)
    assert (use.peak_memory_bytes, use.memory_asked_bytes) == (1 << 30, 4 << 30)
    [attempt] = details_of(logs[1], "gang").attempts
    assert (attempt.nodes, attempt.use.cores_used, attempt.use.cores_asked) == (["n1"] * 2, 2, 2)
    assert shown(logs, "long").use.cores_used is None


def test_only_the_latest_attempts_are_listed(logs):
    flaky = shown(logs, "flaky")
    assert [each.attempt for each in flaky.attempts] == list(range(6, 16))
    assert {(each.exit_code, each.use.ran_us) for each in flaky.attempts} == {(3, 60 * SECOND)}


def test_the_scheduler_numbers_attempts_rightly_from_a_few_records(logs):
    replayer = logs[0][0]
    state, job = replayer.job("flaky")
    about = partial(indexed_facts_about, replayer.source.log, most_records=4)
    few = details.job_details(state, replayer.source.log, about, job, state.at_us).attempts
    assert 0 < len(few) < 4 and few == shown(logs, "flaky").attempts[-len(few) :]


def test_an_array_lists_its_failed_tasks(logs):
    sweep = shown(logs, "sweep")
    [failure] = sweep.failed_tasks
    assert (failure.task.job, failure.task.exit_code, failure.use.ran_us) == ("j4.1", 9, HOUR // 2)
    assert (sweep.tasks_measured, sweep.use.ran_us, sweep.attempts) == (3, HOUR, [])


def test_a_running_attempt_is_counted_so_far_and_a_wait_has_its_cause(logs):
    [attempt] = shown(logs, "endless").attempts
    assert (attempt.end, attempt.ended, attempt.use.ran_us) == ("", None, HOUR)
    waits = shown(logs, "waits").job
    assert (waits.wait_kind, waits.wait_cause) == ("queue-max", "at the max of queue lab")


def hours(replayer, by, since_h, until_h):
    began_us = next(replayer.entries()).at_us
    since_us = None if since_h is None else began_us + round(since_h * HOUR)
    return {
        row.name: row
        for row in sum_usage(replayer, by, since_us, began_us + round(until_h * HOUR)).rows
    }


def test_usage_counts_what_lies_in_the_period(logs):
    whole = agreed(logs[0], lambda replayer: hours(replayer, "user", None, 5))
    sums = {name: (row.jobs, row.failed, row.cpu_hours) for name, row in whole.items()}
    assert sums == {"ann": (1, 0, 4), "dee": (1, 0, 4), "cy": (3, 1, 2.5), "bob": (2, 1, 2.25)}
    part = agreed(logs[0], lambda replayer: hours(replayer, "user", 1.75, 3.5))
    assert {name: row.cpu_hours for name, row in part.items()} == {"dee": 1, "ann": 0.5}
    ann = hours(logs[1], "user", 1, 5)["ann"]
    assert (ann.gpu_hours, ann.memory_gib_hours, ann.other_hours) == (0.5, 4, {"licence": 1})
    assert ann.cpu_efficiency == 0.5


@pytest.mark.parametrize("cut_h", [0.1, 0.5, 1, 2.2, 3])
def test_two_periods_add_up_to_the_whole(logs, cut_h):
    parts = [hours(logs[0][0], "queue", *period) for period in ((0, cut_h), (cut_h, 5))]
    for queue, total in {"default": 6.25, "lab": 6.5}.items():
        assert sum(each[queue].cpu_hours for each in parts if queue in each) == pytest.approx(total)


@pytest.mark.parametrize("back", ["true", "false"])
def test_setting_the_clock_changes_no_run_time(tmp_path, back):
    story = f"""
    - {{at: 0, type: node.join, node: n1, capacity: {{cpu: 1}}}}
    - {{at: 0, type: job.submit, name: job, duration: 2h}}
    - {{at: 1h, type: clock.jump, by: 10m, back: {back}}}
    """
    with replayer_of(record(story, tmp_path / "log.db")) as replayer:
        assert details_of(replayer, "job").use.ran_us == 2 * HOUR
        assert [row.cpu_hours for row in hours(replayer, "queue", 0.5, 9).values()] == [1.5]
