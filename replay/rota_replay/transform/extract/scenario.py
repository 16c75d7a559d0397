"""A transcript as a scenario, in which each job ends when it did."""

from collections.abc import Callable, Iterator
from itertools import groupby

from msgspec.structs import replace

from rota_events.model.spec import Fake
from rota_events.times import SECOND
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario
from rota_replay.transform.extract.cast import Role
from rota_replay.transform.extract.script import Cue, Exit, Transcript


def scenario_of(transcript: Transcript) -> Scenario:
    """A job has a `duration` if one tells all of its runs. Otherwise its exits are steps."""
    fakes = {role: _fake(role, transcript.ended_us) for role in transcript.cast.roles}
    while _keep_exits_in_turn(transcript.cues, fakes):
        pass
    actions = list(actions_of(transcript, fakes.__getitem__))
    for cue in transcript.cues:
        if isinstance(cue.what, Exit) and fakes[cue.what.role].duration_us is None:
            actions.append((cue, cue.what.action))
    places = {id(cue): place for place, cue in enumerate(_parents_first(transcript.cues))}
    actions.sort(key=lambda each: places[id(each[0])])
    steps = transcript.steps(actions) or [model.Step(action=model.Wait(), at_us=0)]
    return Scenario(steps=steps, config=transcript.config)


def actions_of(
    transcript: Transcript, fake: Callable[[Role], Fake]
) -> Iterator[tuple[Cue, Action]]:
    """All but the exits."""
    for cue in _parents_first(transcript.cues):
        if isinstance(role := cue.what, Role):
            yield cue, model.submission(replace(role.spec, fake=fake(role)), user=role.user)
        elif not isinstance(role, Exit):
            yield cue, role


def _fake(role: Role, ended_us: int) -> Fake:
    delays = role.delays(ended_us)
    if role.bad_command:  # Its starts fail at their steps, and none by itself before.
        longest_us = max((each.ended_us or ended_us) - each.made_us for each in role.attempts)
        return replace(delays, start_delay_us=longest_us + SECOND)
    runs = {(each.ran_us, each.exit_code) for each in role.attempts if each.ran_us is not None}
    if len(runs) != 1:
        return delays
    duration_us, exit_code = runs.pop()
    for each in role.attempts:
        takes_us = delays.start_delay_us + duration_us
        if each.ran_us is not None and each.ended_us != each.made_us + takes_us:
            return delays  # It was slower to start, so the duration would end it early.
        until_us = each.stopped_us or each.ended_us or ended_us
        cut_short = each.ran_us is None and each.started_us is not None
        if cut_short and until_us - (each.started_us or 0) >= duration_us:
            return delays
    return replace(delays, duration_us=duration_us, exit_code=exit_code)


def _keep_exits_in_turn(cues: list[Cue], fakes: dict[Role, Fake]) -> bool:
    """A duration ends before an instant's steps, so an exit that followed one must be a step too.

    True if a job lost its duration, which may put further exits behind a step.
    """
    changed = False
    for _, batch in groupby(cues, key=lambda cue: cue[:2]):
        stepped = False
        for _, _, what in batch:
            if not isinstance(what, Exit) or fakes[what.role].duration_us is None:
                stepped = True
            elif stepped:
                fakes[what.role] = replace(fakes[what.role], duration_us=None, exit_code=0)
                changed = True
    return changed


def _parents_first(cues: list[Cue]) -> Iterator[Cue]:
    """Jobs that entered together may name each other in any order, and steps may not."""
    for _, batch in groupby(cues, key=lambda cue: cue[:2]):
        pending = list(batch)[::-1]
        unsent = {cue.what.spec.name: cue for cue in pending if isinstance(cue.what, Role)}
        sent: set[int] = set()
        while pending:
            cue = pending[-1]
            parents = []
            if isinstance(cue.what, Role):
                unsent.pop(cue.what.spec.name, None)
                parents = [unsent.pop(name) for name in cue.what.spec.after if name in unsent]
            if parents:
                pending += reversed(parents)
            elif id(pending.pop()) not in sent:
                sent.add(id(cue))
                yield cue
