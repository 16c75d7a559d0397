"""Cuts a failing scenario down to a small one that the same judge rejects.

Steps are dropped first, in ever smaller groups, and then the fields of the steps that are left.
Every candidate is really run, so the result is always something that the workers can do, which a
log with facts cut out need not be.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import NODEFAULT, Struct, structs
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.inputs import Submit
from rota_events.model.validation import check_config, check_jobs
from rota_replay.explore.run import run_and_check
from rota_replay.scenario.model import Scenario, Step

MOST_EVENTS_PLAYED = 400_000
"""Over all candidates, so that shrinking ends in a time that does not depend on the machine."""

Part = TypeVar("Part", bound=Struct)


def shrink(
    scenario: Scenario, judge: str, keep: int = 0, rule_files: Sequence[Path] = ()
) -> Scenario:
    """Return a smaller scenario that `judge` still rejects.

    If `keep` is not 0, the first `keep` steps and the configuration stay as they are.
    """
    shrinker = _ScenarioShrinker(scenario, judge, keep, rule_files)
    before = None
    while shrinker.best != before:
        before = shrinker.best
        shrinker.drop_steps()
        shrinker.simplify()
    return shrinker.best


class _ScenarioShrinker:
    def __init__(
        self, scenario: Scenario, judge: str, keep: int, rule_files: Sequence[Path]
    ) -> None:
        self._rule_files = rule_files
        self.best = scenario
        self._judge = judge
        self._keep = keep
        self._events_left = MOST_EVENTS_PLAYED

    def drop_steps(self) -> None:
        size = len(self.best.steps) - self._keep
        while size:
            last = len(self.best.steps)
            while last > self._keep:
                first, steps = max(last - size, self._keep), self.best.steps
                self._attempt(replace(self.best, steps=steps[:first] + steps[last:]))
                last = first
            size //= 2

    def simplify(self) -> None:
        while self.best.config and not self._keep:
            configs = [None, *_simpler(self.best.config)]
            if not any(self._attempt(replace(self.best, config=each)) for each in configs):
                break
        for position in range(self._keep, len(self.best.steps)):
            while any(map(self._attempt, self._with_simpler_step(position))):
                pass

    def _with_simpler_step(self, position: int) -> Iterator[Scenario]:
        steps = self.best.steps
        for action in _simpler(steps[position].action):
            step: Step = replace(steps[position], action=action)
            yield replace(self.best, steps=[*steps[:position], step, *steps[position + 1 :]])

    def _attempt(self, candidate: Scenario) -> bool:
        if self._events_left <= 0 or not _readable(candidate):
            return False
        result = run_and_check(
            candidate, expect=self._judge == "expectation", rule_files=self._rule_files
        )
        self._events_left -= result.events
        if result.rejection is None or result.rejection.judge != self._judge:
            return False
        self.best = candidate
        return True


def _simpler(part: Part) -> Iterator[Part]:
    """Yield the part with one field back at its default, or with one of its own parts simpler."""
    for field in structs.fields(part):
        value = getattr(part, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if default is not NODEFAULT and value != default and field.name not in _ESSENTIAL:
            yield replace(part, **{field.name: default})
        for simpler in _simpler_within(value):
            yield replace(part, **{field.name: simpler})


_ESSENTIAL = ("fake", "name", "jobs", "facts", "never", "by_us")


def _simpler_within(value: Any) -> Iterator[Any]:
    if isinstance(value, Struct):
        yield from _simpler(value)
    elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], Struct):
        yield from ([each] for each in _simpler(value[0]))
    elif isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, Struct):
                yield {name: each for name, each in value.items() if name != key}
                yield from (value | {key: each} for each in _simpler(item))


def _readable(scenario: Scenario) -> bool:
    """Return whether the scenario's file would be accepted."""
    try:
        for each in (scenario, *scenario.actions()):
            if isinstance(each, Submit):
                check_jobs(each.jobs)
            elif config := getattr(each, "config", None):
                check_config(config)
    except BadInput:
        return False
    return bool(scenario.steps)
