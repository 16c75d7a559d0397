"""The policy that favours small, short jobs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rota_events.model.resources import dominant
from rota_events.policies.base import NO_LIMIT_US, Policy

if TYPE_CHECKING:
    from rota_events.state import State
    from rota_events.state.entities import Job


class Responsive(Policy):
    """Starts the least work first, except that jobs older than `patience` go before all others."""

    def order(self, job: Job, state: State, now_us: int) -> int:
        if now_us - job.ready_us > state.config.patience_us:
            return 0
        size = dominant(job.resources, state.capacity[job.test]) * job.count
        return 1 + size * (job.spec.time_limit_us or NO_LIMIT_US)
