"""Says which steps of a scenario are due, and judges its expectations.

It has no clock of its own, so it serves both simulations and live runs.

A step with `at` opens a thread, and the steps without `at` that follow it belong to that thread.
Threads run side by side. Within a thread, each `when` looks only at the facts after the one that
the last `when` matched.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from heapq import heapify, heappop, heappush

from rota_events.errors import did_you_mean
from rota_events.facts import Entry
from rota_events.inputs import Submit
from rota_events.model.references import looks_like_id, parse_task_name
from rota_events.times import describe_duration
from rota_replay.scenario.model import Expect, NodeJoins, Pattern, Step, Wait
from rota_replay.scenario.patterns import ExpandedFact, FactExpander, describe_pattern

NAMED_BY_SCHEDULER: dict[str, Callable[[str], object]] = {
    "job": looks_like_id,
    "node": re.compile(r".+-\d+").fullmatch,
}
"""Tests for the names that the scheduler gives, which no step introduces."""


@dataclass(slots=True)
class Thread:
    """How far one thread has got.

    `matched` and `acted` are positions among the facts seen: where its last `when` matched, and
    where its last action or wait ended.
    """

    step: int
    matched: int = 0
    acted: int | None = None
    waited: bool = False


@dataclass(slots=True)
class Expectation:
    """An `expect` step that has been reached. It applies to the facts from position `first` on."""

    place: str
    expect: Expect
    first: int
    until_us: int | None


class Script:
    """The progress of one run through a scenario's steps.

    Its patterns may also name the jobs and nodes that `earlier` facts introduced.
    """

    def __init__(self, steps: list[Step], began_us: int = 0, earlier: Iterable[Entry] = ()) -> None:
        self._steps = steps
        self._timed = [
            (began_us + (step.at_us or 0), index, Thread(index))
            for index, step in enumerate(steps)
            if step.at_us is not None or index == 0
        ]
        heapify(self._timed)
        self._following: list[Thread] = []
        self._blocked: list[tuple[Thread, int]] = []
        self._expectations: list[Expectation] = []
        self._seen: list[ExpandedFact] = []
        self.watches = any(step.when or isinstance(step.action, Expect) for step in steps)
        self._expander = FactExpander() if self.watches else None
        self._earlier = [self._expander.expand(each) for each in earlier] if self._expander else []

    @property
    def judged_at_us(self) -> int:
        """The time at which the last expectation with a time limit can be judged."""
        return max((each.until_us or 0 for each in self._expectations), default=0)

    def next_us(self) -> int | None:
        """Return when the next step is due, or None if no step waits for a time."""
        return self._timed[0][0] if self._timed else None

    def see(self, entries: Iterable[Entry], now_us: int) -> None:
        """Take in new facts, and free the steps that were waiting for them."""
        if self._expander is None:
            return
        self._seen += map(self._expander.expand, entries)
        blocked, self._blocked = self._blocked, []
        for thread, first in blocked:
            self._await_fact(thread, first, now_us)

    def settle(self, now_us: int) -> bool:
        """Note that the cluster has answered every action so far.

        Return whether that frees a step.
        """
        following, self._following = self._following, []
        for thread in following:
            heappush(self._timed, (now_us, thread.step, thread))
        return bool(following)

    def due(self, now_us: int) -> list[Step]:
        """Return the steps whose actions must be taken now, in order."""
        due: list[Step] = []
        while self._timed and self._timed[0][0] <= now_us:
            thread = heappop(self._timed)[2]
            step = self._steps[thread.step]
            if not thread.waited and (step.when or step.delay_us):
                self._await_fact(thread, thread.matched, now_us)
                continue
            if isinstance(step.action, Expect):
                self._expect(step, step.action, thread, now_us)
            elif not isinstance(step.action, Wait):
                thread.acted = len(self._seen)
                due += step.leaves()
            self._advance(thread)
        return due

    def failures(self) -> list[str]:
        """Describe the waits that never ended and the expectations that failed, once a
        run is over.
        """
        stuck = (self._steps[thread.step] for thread, _ in self._blocked)
        return [
            *(f"{step.place}: {describe_pattern(step.when or {})} never came" for step in stuck),
            *(failure for each in self._expectations for failure in self._judge(each)),
        ]

    def _await_fact(self, thread: Thread, first: int, now_us: int) -> None:
        step = self._steps[thread.step]
        if step.when:
            places = range(first, len(self._seen))
            found = next((place for place in places if self._seen[place].matches(step.when)), None)
            if found is None:
                self._blocked.append((thread, len(self._seen)))
                return
            thread.matched = thread.acted = found + 1
        thread.waited = True
        heappush(self._timed, (now_us + step.delay_us, thread.step, thread))

    def _advance(self, thread: Thread) -> None:
        thread.step += 1
        thread.waited = False
        if thread.step < len(self._steps) and self._steps[thread.step].at_us is None:
            self._following.append(thread)

    def _expect(self, step: Step, expect: Expect, thread: Thread, now_us: int) -> None:
        first = len(self._seen) if thread.acted is None else thread.acted
        until_us = None if expect.within_us is None else now_us + expect.within_us
        self._expectations.append(Expectation(step.place, expect, first, until_us))

    def _judge(self, expectation: Expectation) -> list[str]:
        expect, until_us = expectation.expect, expectation.until_us
        window = [
            seen
            for seen in self._seen[expectation.first :]
            if until_us is None or seen.at_us <= until_us
        ]
        limit = "" if expect.within_us is None else f" within {describe_duration(expect.within_us)}"
        failures = []
        remaining = iter(window)
        for position, pattern in enumerate(expect.facts):
            if not any(seen.matches(pattern) for seen in remaining):
                past = f" after {describe_pattern(expect.facts[position - 1])}" if position else ""
                failures.append(f"expected {describe_pattern(pattern)}{past}{limit}, and none came")
                break
        for pattern in expect.never:
            if seq := next((seen.seq for seen in window if seen.matches(pattern)), None):
                failures.append(f"expected no {describe_pattern(pattern)}{limit}: see seq {seq}")
            failures += self._unknown_names(pattern)
        return [f"{expectation.place}: {failure}" for failure in failures]

    def _unknown_names(self, pattern: Pattern) -> Iterator[str]:
        """Describe each job or node in the pattern that the scenario does not have.

        A `never` with a misspelt name could not fail.
        """
        actions = [leaf.action for step in self._steps for leaf in step.leaves()]
        known = {
            "job": {job.name for each in actions if isinstance(each, Submit) for job in each.jobs},
            "node": {each.node for each in actions if isinstance(each, NodeJoins)},
        }
        for kind, names in known.items():
            names.update(name for each in self._earlier for name in each.fields.get(kind, ()))
        for field, kind in (("job", "job"), ("for", "job"), ("node", "node")):
            name = pattern.get(field)
            if not name or NAMED_BY_SCHEDULER[kind](name):
                continue
            task = parse_task_name(name)
            if not {name, task.array if task else name} & known[kind]:
                hint = did_you_mean(name, known[kind])
                yield f"`never` names the {kind} {name!r}, which the scenario does not have{hint}"
