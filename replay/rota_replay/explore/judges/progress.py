"""Judges that the workers do not go on for ever without any job making progress."""

from rota_events import facts
from rota_events.log.chain import Link
from rota_events.log.record import Record
from rota_events.state.entities import Job
from rota_replay.explore.judges.at_rest import faults_are_over
from rota_replay.explore.judges.names import Rejected
from rota_replay.simulator.clock import Callback, Clock
from rota_replay.simulator.world import World
from rota_services.scheduler.core.backfill.promises import FIRST_REVIEW_US

MOST_RECORDS_WITHOUT_PROGRESS = 1_000
MOST_TASKS_IN_AN_INSTANT = 200_000


class WatchedClock(Clock):
    """A virtual clock that rejects the run if time stands still for too many tasks.

    Messages take no time, so two workers that answer each other for ever would stop the clock.
    """

    instant_us = 0
    tasks = 0

    def at(self, at_us: int, task: Callback) -> None:
        if self.instant_us != self.now_us:
            self.instant_us, self.tasks = self.now_us, 0
        self.tasks += 1
        if self.tasks > MOST_TASKS_IN_AN_INSTANT:
            raise Rejected(
                "never-rests", "the workers keep exchanging messages, and no time passes"
            )
        super().at(at_us, task)


class ProgressJudge:
    """Counts the records since a job last finished, or spent a retry or a start."""

    def __init__(self, world: World, clock: WatchedClock) -> None:
        self._world, self._clock = world, clock
        self._without_progress = 0
        self._last_record_us = 0
        self._only_reviews = False

    def stalled(self) -> bool:
        """Whether the run should end, because records bring no progress."""
        return self._only_reviews or self._without_progress > MOST_RECORDS_WITHOUT_PROGRESS

    def follow(self, link: Link, finished: list[Job]) -> None:
        """Count a committed record, and reject a run that has stalled with no fault to blame."""
        world, record = self._world, link.record
        time_passed = world.clock.now_us > self._last_record_us
        if world.clock.now_us - self._last_record_us > FIRST_REVIEW_US // 2:
            self._only_reviews = self._reviews_in_vain(record)
        self._last_record_us = world.clock.now_us
        spent = any(isinstance(each, facts.JobUnlocked) and each.spends for each in record.facts)
        self._without_progress += 1
        if finished or spent or (time_passed and world.script.next_us() is not None):
            self._without_progress = self._clock.tasks = 0
        elif self._without_progress > MOST_RECORDS_WITHOUT_PROGRESS and (
            faults_are_over(world) or self._without_progress > 2 * MOST_RECORDS_WITHOUT_PROGRESS
        ):
            kinds = ", ".join(dict.fromkeys(each.type for each in record.facts))
            raise Rejected("never-rests", f"no job makes progress; the last record has {kinds}")

    def _reviews_in_vain(self, record: Record) -> bool:
        """Return whether the record only reviews reservations, and no end or step is yet to come.

        The reviews would go on for a simulated year before the run was judged at rest.
        """
        world = self._world
        return (
            all(isinstance(each, facts.JobReserved | facts.JobUnreserved) for each in record.facts)
            and not world.leader.state.time_limits
            and world.script.next_us() is None
            and not world.fleet.busy
        )
