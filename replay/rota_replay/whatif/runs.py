"""How long each job runs in a simulation, and what had to be assumed for that."""

from collections import Counter, defaultdict
from statistics import median_low
from typing import NamedTuple

from rota_events.model.ranges import size_of
from rota_events.times import MINUTE, describe_duration
from rota_replay.transform.extract import Transcript
from rota_replay.transform.extract.cast import Attempt, Role

WITH_NO_EXAMPLE_US = MINUTE


class Run(NamedTuple):
    """With no duration, it goes on until its time limit or its recorded cancellation."""

    duration_us: int | None
    exit_code: int = 0


class RunTimes:
    """A job's runs are its attempts that ended by themselves: one for each retry that it spent."""

    def __init__(self, transcript: Transcript) -> None:
        self._ended_us = transcript.ended_us
        self._roles = {role.spec.name: role for role in transcript.cast.roles}
        self._runs: dict[str, list[Run]] = {}
        self._assumed: Counter[str] = Counter()
        by_queue: dict[str, list[int]] = defaultdict(list)
        for role in self._roles.values():
            by_queue[role.spec.queue] += _durations(role)
        everyone = [each for durations in by_queue.values() for each in durations]
        overall_us = median_low(everyone or [WITH_NO_EXAMPLE_US])
        typical = {queue: median_low(each or [overall_us]) for queue, each in by_queue.items()}
        self._typical = {
            name: median_low(_durations(role) or [typical[role.spec.queue]])
            for name, role in self._roles.items()
        }
        self._stand_in = (
            "the median run of its array, queue or log"
            if everyone
            else f"{describe_duration(WITH_NO_EXAMPLE_US)}, since no job in the log finished"
        )
        for role in self._roles.values():
            self._plan(role)

    def of(self, name: str, index: int | None, retries_spent: int) -> Run:
        runs = self._runs.get(self._roles[name].name_of(index))
        return runs[min(retries_spent, len(runs) - 1)] if runs else Run(self._typical[name])

    def assumptions(self) -> Counter[str]:
        return +self._assumed

    def _plan(self, role: Role) -> None:
        if role.bad_command:
            self._assumed["a job whose command could not be started fails again"] += 1
            return
        tasks: dict[int | None, list[Attempt]] = defaultdict(list)
        for attempt in role.attempts:
            if attempt.started_us is not None or attempt.ran_us is not None:
                tasks[attempt.index].append(attempt)
        size = size_of(role.spec.array.ranges) if role.spec.array else 1
        self._assumed[f"a job that never ran takes {self._stand_in}"] += size - len(tasks)
        for index, attempts in tasks.items():
            runs = [
                Run(a.ran_us, a.exit_code)
                for a in attempts
                if a.ran_us is not None or a.reason == "timeout"
            ]
            last = attempts[-1]
            if last.reason == "cancelled":
                self._assumed["a job that was cancelled as it ran goes on until that moment"] += 1
                runs.append(Run(None))
            elif last.reason not in ("exited", "timeout"):
                said = f"a job that never finished takes as long as it ran, or {self._stand_in}"
                self._assumed[said] += 1
                longest_us = max(
                    (a.ended_us or self._ended_us) - (a.started_us or 0)
                    for a in attempts
                    if a.started_us is not None
                )
                runs.append(Run(max(longest_us, self._typical[role.spec.name])))
            self._runs[role.name_of(index)] = runs


def _durations(role: Role) -> list[int]:
    return [each.ran_us for each in role.attempts if each.ran_us is not None]
