"""The policy that favours the jobs that are likely to be short."""

from __future__ import annotations

from math import isqrt
from typing import TYPE_CHECKING

from rota_events.model.resources import WHOLE, dominant
from rota_events.policies.base import NO_LIMIT_US, Policy
from rota_events.times import MINUTE, SECOND

if TYPE_CHECKING:
    from rota_events.state import State
    from rota_events.state.entities import Job

DELAY_PER_RUN = 6
"""A job stands as if it had arrived this many of its estimated run times later."""
BRIEF_US = 2 * MINUTE
TINY_WORK = 10 * SECOND * WHOLE
"""A brief job goes first of all if its work would keep the whole cluster busy for less."""
_WORK_BITS = 192
"""The low bits of an order hold the job's work, which breaks ties."""


class Responsive(Policy):
    """Orders jobs by their arrival plus a delay that grows with their estimated run time.

    A job that is short is slowed most by a wait, and holds others up least. The delay is at most
    `patience`, so a long job comes to the front by age. Estimates only order the jobs. Backfill
    windows go by time limits, so a wrong estimate breaks no promise.
    """

    depth = 128

    def order(self, job: Job, state: State, now_us: int) -> int:
        patience_us, position_us = state.config.patience_us, job.ready_us
        if now_us - job.ready_us > patience_us:
            return position_us << _WORK_BITS
        run_us = _estimate_us(job, state)
        work = _work(job, state, run_us)
        if run_us < BRIEF_US and work < TINY_WORK:
            return work - TINY_WORK
        # A job with no limit cannot be backfilled, so moving it back would leave nodes idle.
        if job.spec.time_limit_us is not None:
            position_us += min(DELAY_PER_RUN * run_us, patience_us)
        return (position_us << _WORK_BITS) + work

    def backfill_order(self, job: Job, state: State, now_us: int) -> int:
        return _work(job, state, _estimate_us(job, state))


def _estimate_us(job: Job, state: State) -> int:
    """Return the geometric mean of the time limit and the user's recent runs, or the one known."""
    limit_us, expected_us = job.spec.time_limit_us, state.expected_run_us(job)
    if limit_us is None or expected_us is None:
        return limit_us or expected_us or NO_LIMIT_US
    return isqrt(limit_us * expected_us)


def _work(job: Job, state: State, run_us: int) -> int:
    return dominant(job.resources, state.capacity[job.test]) * job.count * run_us
