"""Writes a transcript as a scenario, in which each job ends when it did in the log."""

from collections.abc import Callable, Iterator
from itertools import groupby
from statistics import mode
from typing import NamedTuple

from msgspec.structs import replace

from rota_events.model.spec import Fake
from rota_events.times import SECOND, describe_duration, rfc3339
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario
from rota_replay.scenario.reader import parse_scenario
from rota_replay.scenario.writer import write_scenario
from rota_replay.transform.extract.extractor import transcribe
from rota_replay.transform.extract.fidelity import Fidelity, fidelity_of
from rota_replay.transform.extract.recorded_jobs import RecordedJob
from rota_replay.transform.extract.stretch import Stretch
from rota_replay.transform.extract.transcript import Exit, TimedAction, Transcript

AVERAGED = "tasks that were sent ahead all take their array's mean run time and usual exit code"


class Extract(NamedTuple):
    """A scenario that was made from a log.

    `scenario` is `text` as it reads back, and `fidelity` is about that. `notes` say what the steps
    could not express.
    """

    text: str
    scenario: Scenario
    fidelity: Fidelity
    notes: list[str]


def extract(stretch: Stretch) -> Extract:
    """Return a scenario that repeats the stretch, with how faithfully it does so."""
    transcript = transcribe(stretch)
    text = f"# Time 0 is {rfc3339(transcript.origin_us)} in the log.\n"
    if stretch.after and (lead_us := transcript.began_us - transcript.origin_us):
        text += f"# The steps before {describe_duration(lead_us)} build the starting state.\n"
    text += write_scenario(scenario_of(transcript))
    scenario = parse_scenario(text, "the scenario made from the log")
    fidelity = fidelity_of(stretch, transcript, scenario)
    return Extract(text, scenario, fidelity, list(transcript.notes))


def scenario_of(transcript: Transcript) -> Scenario:
    """Return the transcript as a scenario.

    A job gets a `duration` if one describes all of its runs. Otherwise each exit is a step.
    """
    fakes = {
        recorded_job: _fake(recorded_job, transcript.ended_us)
        for recorded_job in transcript.jobs.all
    }
    while _keep_exits_in_order(transcript.actions, fakes):
        pass
    for recorded_job, fake in fakes.items():
        if recorded_job.sent_ahead and fake.duration_us is None:
            fakes[recorded_job] = _with_mean_run(recorded_job, fake)
            transcript.notes[AVERAGED] += 1
    actions = list(actions_of(transcript, fakes.__getitem__))
    for timed in transcript.actions:
        if isinstance(timed.what, Exit) and fakes[timed.what.recorded_job].duration_us is None:
            actions.append((timed, timed.what.action))
    places = {id(timed): place for place, timed in enumerate(_parents_first(transcript.actions))}
    actions.sort(key=lambda each: places[id(each[0])])
    steps = transcript.steps(actions) or [model.Step(action=model.Wait(), at_us=0)]
    return Scenario(steps=steps, config=transcript.config)


def actions_of(
    transcript: Transcript, fake: Callable[[RecordedJob], Fake]
) -> Iterator[tuple[TimedAction, Action]]:
    """Yield every action but the exits, with each job as a submission of the given fake."""
    for timed in _parents_first(transcript.actions):
        if isinstance(recorded_job := timed.what, RecordedJob):
            yield (
                timed,
                model.submission(
                    replace(recorded_job.spec, fake=fake(recorded_job)), user=recorded_job.user
                ),
            )
        elif not isinstance(recorded_job, Exit):
            yield timed, recorded_job


def _fake(recorded_job: RecordedJob, ended_us: int) -> Fake:
    delays = recorded_job.delays(ended_us)
    if recorded_job.bad_command:  # Its starts fail at their steps, and none by itself before.
        longest_us = max(
            (each.ended_us or ended_us) - each.made_us for each in recorded_job.attempts
        )
        return replace(delays, start_delay_us=longest_us + SECOND)
    runs = {
        (each.ran_us, each.exit_code) for each in recorded_job.attempts if each.ran_us is not None
    }
    if len(runs) != 1:
        return delays
    duration_us, exit_code = runs.pop()
    for each in recorded_job.attempts:
        takes_us = delays.start_delay_us + duration_us
        if each.ran_us is not None and each.ended_us != each.made_us + takes_us:
            return delays  # It was slower to start, so the duration would end it early.
        until_us = each.stopped_us or each.ended_us or ended_us
        cut_short = each.ran_us is None and each.started_us is not None
        if cut_short and until_us - (each.started_us or 0) >= duration_us:
            return delays
    return replace(delays, duration_us=duration_us, exit_code=exit_code)


def _with_mean_run(array: RecordedJob, fake: Fake) -> Fake:
    """Return a fake for an array whose exits cannot be steps, since nodes chose when tasks ran."""
    runs = [(each.ran_us, each.exit_code) for each in array.attempts if each.ran_us is not None]
    mean_us = sum(ran_us for ran_us, _ in runs) // max(len(runs), 1)
    return replace(fake, duration_us=mean_us, exit_code=mode([code for _, code in runs] or [0]))


def _keep_exits_in_order(actions: list[TimedAction], fakes: dict[RecordedJob, Fake]) -> bool:
    """Take the duration from each job whose exit followed a step in the same instant.

    A duration ends before that instant's steps, so such an exit must be a step too. Return whether
    any job lost its duration, which may put further exits behind a step.
    """
    changed = False
    for _, batch in groupby(actions, key=lambda timed: timed[:2]):
        stepped = False
        for _, _, what in batch:
            if not isinstance(what, Exit) or fakes[what.recorded_job].duration_us is None:
                stepped = True
            elif stepped:
                fakes[what.recorded_job] = replace(
                    fakes[what.recorded_job], duration_us=None, exit_code=0
                )
                changed = True
    return changed


def _parents_first(actions: list[TimedAction]) -> Iterator[TimedAction]:
    """Yield the actions with each job after the jobs that it depends on.

    Jobs that were submitted together may name each other in any order, but steps may not.
    """
    for _, batch in groupby(actions, key=lambda timed: timed[:2]):
        pending = list(batch)[::-1]
        unsent = {
            timed.what.spec.name: timed for timed in pending if isinstance(timed.what, RecordedJob)
        }
        sent: set[int] = set()
        while pending:
            timed = pending[-1]
            parents = []
            if isinstance(timed.what, RecordedJob):
                unsent.pop(timed.what.spec.name, None)
                names = (name for _, name in timed.what.spec.dependencies)
                parents = [unsent.pop(name) for name in names if name in unsent]
            if parents:
                pending += reversed(parents)
            elif id(pending.pop()) not in sent:
                sent.add(id(timed))
                yield timed
