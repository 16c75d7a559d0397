"""The policies that keep each queue in first-seen order, and differ only in how they backfill."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota_events.policies.base import NO_LIMIT_US, Policy

if TYPE_CHECKING:
    from rota_events.state import State
    from rota_events.state.entities import Job


class Fifo(Policy):
    """Starts nothing behind a blocked job."""

    backfills = False


class Easy(Policy):
    """Backfills in first-seen order."""


class ShortestBackfill(Policy):
    """Backfills the job with the shortest time limit first."""

    def backfill_order(self, job: Job, state: State, now_us: int) -> int:
        return job.spec.time_limit_us or NO_LIMIT_US
