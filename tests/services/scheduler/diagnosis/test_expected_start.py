"""The start that `why` names counts the jobs ahead, and is the start that the job then gets."""

import pytest

from rota_events.facts import AllocationMade
from rota_events.state import State
from rota_events.state.fold import apply
from rota_events.times import SECOND
from rota_services.scheduler.diagnosis import causes_of
from tests.support.simulated_logs import record, replayer_of

QUEUE = """
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, resources: {cpu: 2}, duration: 100, time_limit: 100}
  - {at: 1, type: job.submit, resources: {cpu: 2}, duration: 200, time_limit: 200}
  - {at: 2, type: job.submit, resources: {cpu: 2}, duration: 300, time_limit: 300}
  - {at: 3, type: job.submit, resources: {cpu: 2}, duration: 1, time_limit: 50, priority: -1}
"""


@pytest.mark.parametrize(("job", "start"), [("j2", 100), ("j3", 300), ("j4", 600)])
def test_a_waiting_job_is_told_when_it_starts(job, start, tmp_path):
    state, started = State(), {}
    with replayer_of(record(QUEUE, tmp_path / "log.db")) as replayer:
        for entry in replayer.source.entries():
            if entry.at_us < 10 * SECOND:
                apply(state, *entry)
            elif isinstance(entry.fact, AllocationMade):
                started[entry.fact.job] = entry.at_us
    main, *_ = causes_of(state, state.jobs[job], look_ahead=True)
    assert main.until_us == started[job] == start * SECOND
