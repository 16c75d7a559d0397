"""Says how long each job runs in a simulation, and what had to be assumed for that."""

from collections import Counter, defaultdict
from statistics import median_low
from typing import NamedTuple

from rota_events.model.ranges import size_of
from rota_events.times import MINUTE, describe_duration
from rota_replay.transform.extract import Transcript
from rota_replay.transform.extract.recorded_jobs import Attempt, RecordedJob

WITH_NO_EXAMPLE_US = MINUTE


class RunTime(NamedTuple):
    """How long one attempt runs, and its exit code.

    With no duration, it runs until its time limit or its recorded cancellation.
    """

    duration_us: int | None
    exit_code: int = 0


class RunTimes:
    """The run times of a log's jobs.

    A job has one for each attempt that ended by itself, and uses the next with each retry.
    """

    def __init__(self, transcript: Transcript) -> None:
        self._ended_us = transcript.ended_us
        self._jobs = {recorded_job.spec.name: recorded_job for recorded_job in transcript.jobs.all}
        self._runs: dict[str, list[RunTime]] = {}
        self._assumed: Counter[str] = Counter()
        by_queue: dict[str, list[int]] = defaultdict(list)
        for recorded_job in self._jobs.values():
            by_queue[recorded_job.spec.queue] += _durations(recorded_job)
        everyone = [each for durations in by_queue.values() for each in durations]
        overall_us = median_low(everyone or [WITH_NO_EXAMPLE_US])
        typical = {queue: median_low(each or [overall_us]) for queue, each in by_queue.items()}
        self._typical = {
            name: median_low(_durations(recorded_job) or [typical[recorded_job.spec.queue]])
            for name, recorded_job in self._jobs.items()
        }
        self._fallback = (
            "the median run of its array, queue or log"
            if everyone
            else f"{describe_duration(WITH_NO_EXAMPLE_US)}, since no job in the log finished"
        )
        for recorded_job in self._jobs.values():
            self._plan(recorded_job)

    def of(self, name: str, index: int | None, retries_spent: int) -> RunTime:
        """Return the run time of a job or a task that has spent so many retries."""
        runs = self._runs.get(self._jobs[name].name_of(index))
        return runs[min(retries_spent, len(runs) - 1)] if runs else RunTime(self._typical[name])

    def assumptions(self) -> Counter[str]:
        """Return each assumption that was made, with the number of jobs that needed it."""
        return +self._assumed

    def _plan(self, recorded_job: RecordedJob) -> None:
        if recorded_job.bad_command:
            self._assumed["a job whose command could not be started fails again"] += 1
            return
        tasks: dict[int | None, list[Attempt]] = defaultdict(list)
        for attempt in recorded_job.attempts:
            if attempt.started_us is not None or attempt.ran_us is not None:
                tasks[attempt.index].append(attempt)
        size = size_of(recorded_job.spec.array.ranges) if recorded_job.spec.array else 1
        self._assumed[f"a job that never ran takes {self._fallback}"] += size - len(tasks)
        for index, attempts in tasks.items():
            runs = [
                RunTime(a.ran_us, a.exit_code)
                for a in attempts
                if a.ran_us is not None or a.reason == "timeout"
            ]
            last = attempts[-1]
            if last.reason == "cancelled":
                self._assumed["a job that was cancelled as it ran goes on until that moment"] += 1
                runs.append(RunTime(None))
            elif last.reason not in ("exited", "timeout"):
                said = f"a job that never finished takes as long as it ran, or {self._fallback}"
                self._assumed[said] += 1
                longest_us = max(
                    (a.ended_us or self._ended_us) - (a.started_us or 0)
                    for a in attempts
                    if a.started_us is not None
                )
                runs.append(RunTime(max(longest_us, self._typical[recorded_job.spec.name])))
            self._runs[recorded_job.name_of(index)] = runs


def _durations(recorded_job: RecordedJob) -> list[int]:
    return [each.ran_us for each in recorded_job.attempts if each.ran_us is not None]
