"""Cancels the jobs of `rota shell` whose clients have gone, whether those jobs wait or run.

A client renews its job's lease about once a second. Renewals are not logged, so a new leader gives
every client its whole timeout again.
"""

from collections.abc import Iterable

from rota_events.errors import BadInput
from rota_events.facts import AnyFact, JobSubmitted
from rota_events.inputs import AnyInput, Cancel
from rota_events.protocol.queries import TerminalStatus
from rota_events.protocol.views import view_job
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_services.scheduler.details import explain_waits

CHECK_EVERY_US = SECOND // 2


class TerminalLeases:
    """Counts how long the client of each job with a terminal has been silent."""

    def __init__(self, state: State) -> None:
        self._silent_us = {job.id: 0 for job in state.jobs.values() if job.spec.terminal}
        self._checked_us = 0

    def __bool__(self) -> bool:
        return bool(self._silent_us)

    def note(self, facts: Iterable[AnyFact]) -> None:
        for fact in facts:
            if type(fact) is JobSubmitted and fact.spec and fact.spec.terminal:
                self._silent_us[fact.job] = 0

    def renew(self, state: State, job: Job, user: str, explain: bool) -> TerminalStatus:
        if job.spec.terminal is None:
            raise BadInput(f"{job.id} has no terminal")
        if job.user != user:
            raise BadInput("only the job's owner may use its terminal")
        if job.id in self._silent_us:
            self._silent_us[job.id] = 0
        [view] = explain_waits(state, [view_job(state, job)], causes=explain)
        stopping = "".join(each.stopping for each in state.allocations_of(job))
        return TerminalStatus(view=view, stopping=stopping)

    def expire(self, state: State, now_us: int, connected: bool) -> list[AnyInput]:
        """Return a cancel for each job whose client has been silent for its timeout.

        Time in which the scheduler could not have heard a renewal does not count.
        """
        passed_us = min(now_us - self._checked_us, 2 * CHECK_EVERY_US)
        if passed_us < CHECK_EVERY_US:
            return []
        self._checked_us = now_us
        cancels: list[AnyInput] = []
        for name, silent_us in list(self._silent_us.items()):
            job = state.jobs.get(name)
            if job is None or job.spec.terminal is None or job.cancelling or job.test:
                del self._silent_us[name]
            elif silent_us >= job.spec.terminal.disconnect_timeout_us:
                cancels.append(Cancel(jobs=[name], user=job.user, abandoned=True))
                self._silent_us[name] = 0
            else:
                self._silent_us[name] = silent_us + passed_us if connected else 0
        return cancels
