"""Turns a scenario into a regression test, by adding an expectation and leaving steps out."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_replay.scenario.model import Expect, Scenario, Step, Together
from rota_replay.scenario.reader import parse_pattern


def with_expectation(scenario: Scenario, patterns: Sequence[str]) -> Scenario:
    """Return the scenario with a step that expects these facts, in this order, from its start."""
    expect = Expect(facts=[parse_pattern(each, "--expect") for each in patterns])
    return replace(scenario, steps=[*scenario.steps, Step(at_us=0, action=expect)])


def without_steps(scenario: Scenario, types: Collection[str]) -> Scenario:
    """Return the scenario without its steps of these types, each of which it must have."""
    present = sorted({each.type for each in scenario.actions()})
    for name in types:
        if name not in present:
            raise BadInput(f"--without: no step is a {name!r}; there are {', '.join(present)}")
    return replace(scenario, steps=_kept(scenario.steps, types))


def _kept(steps: list[Step], types: Collection[str]) -> list[Step]:
    kept = []
    for step in steps:
        if isinstance(step.action, Together):
            if members := _kept(step.action.steps, types):
                kept.append(replace(step, action=Together(steps=members)))
        elif step.action.type not in types:
            kept.append(step)
    return kept
