"""A log that has lost some of its facts still gets causes, since such logs most need them."""

import pytest

from rota_events.state import State
from rota_events.state.fold import apply
from rota_services.scheduler.diagnosis import causes_of
from tests.support.sample_logs import busy_entries
from tests.support.scenarios import entries, play

BACKFILL = """
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 2}, duration: 50, time_limit: 60}
  - {at: 2, type: job.submit, name: wide, resources: {cpu: 4}, duration: 10, time_limit: 20}
  - {at: 3, type: job.submit, name: b, resources: {cpu: 1}, duration: 5, time_limit: 10}
  - {at: 4, type: job.submit, name: c, resources: {cpu: 1}, duration: 20, time_limit: 30}
  - {at: 5, type: job.submit, name: last, resources: {cpu: 3}, duration: 90, time_limit: 100}
"""
LOGS = {
    "busy": busy_entries,
    "backfill": lambda: entries(play(BACKFILL)),
}


def states_without(log, lost):
    """Yield the state at the end of each moment of the log, without the lost facts."""
    state = State()
    for entry in log:
        if entry.at_us > state.at_us:
            yield state
        if entry.seq not in lost:
            apply(state, *entry)


@pytest.mark.parametrize("name", LOGS)
def test_every_wait_has_a_cause_whatever_kind_of_fact_is_lost(name):
    log, asked = LOGS[name](), 0
    for kind in sorted({entry.fact.type for entry in log}):
        seqs = [entry.seq for entry in log if entry.fact.type == kind]
        for lost in {tuple(seqs[::2]), tuple(seqs[1::2])} - {()}:
            for state in states_without(log, lost):
                for job in [each for each in state.jobs.values() if each.waiting][-1:]:
                    assert causes_of(state, job, look_ahead=True), (kind, state.seq)
                    asked += 1
    assert asked > 50
