"""Prints an explanation as the text of `rota why`."""

from collections.abc import Iterator

from rota_events.times import describe_seconds
from rota_replay.inspect.explain.explanation import Explanation
from rota_replay.inspect.explain.node import NodeExplanation
from rota_replay.inspect.explain.setbacks import Setback
from rota_replay.inspect.explain.waits import TaskWaits, WaitBreakdown, WaitPart
from rota_services.scheduler.diagnosis import counted

STEPS_AT_EACH_END = 6


def lines_of(explanation: Explanation) -> Iterator[str]:
    """Yield the lines of the explanation. They hold users' text, which the caller must escape."""
    yield f"{explanation.summary} (as of seq {explanation.seq}, {explanation.at})"
    # A running array has no attempt of its own. Its causes are those of its next task.
    running = explanation.state == "running" and explanation.task_waits is None
    if explanation.causes:
        yield from ("", "Its attempt is in trouble:" if running else "Why it waits:")
    for cause in explanation.causes:
        yield f"  [{cause.kind}] {cause.text}"
        if cause.remedy:
            yield f"      -> {cause.remedy}"
    if explanation.task_waits and explanation.task_waits.parts:
        yield from _task_waits(explanation.task_waits)
    elif explanation.wait.parts or all(part.kind != "lost-node" for part in explanation.life.parts):
        yield from _wait(explanation.wait, over=running or not explanation.causes)
    life = explanation.life
    if any(part.kind != "waiting" for part in life.parts):
        yield from ("", f"Its {describe_seconds(life.seconds)} since submission:")
        yield from _parts(life.parts, life.seconds)
    if explanation.earlier_setbacks:
        yield from ("", f"Earlier setbacks that are not shown: {explanation.earlier_setbacks:,}")
    for setback in explanation.setbacks:
        yield from _setback(setback)
    for note in explanation.notes:
        yield from ("", f"Note: {note}.")


def lines_of_node(explanation: NodeExplanation) -> Iterator[str]:
    """Yield the lines of a node's explanation, which the caller must escape."""
    yield f"{explanation.summary} (as of seq {explanation.seq}, {explanation.at})"
    yield from ("", "Why it takes no more work:")
    for cause in explanation.causes:
        yield f"  [{cause.kind}] {cause.text}"
        if cause.remedy:
            yield f"      -> {cause.remedy}"


def _task_waits(waits: TaskWaits) -> Iterator[str]:
    mean, longest = waits.seconds / waits.tasks, waits.longest_seconds
    yield ""
    yield (
        f"Its {counted(waits.tasks, 'task')} waited {describe_seconds(mean)} on average, "
        f"{describe_seconds(longest)} at most, and {describe_seconds(waits.seconds)} in all:"
    )
    yield from _parts(waits.parts, waits.seconds)


def _wait(wait: WaitBreakdown, over: bool) -> Iterator[str]:
    if wait.parts:
        yield from (
            "",
            f"It {'waited' if over else 'has waited'} {describe_seconds(wait.seconds)}:",
        )
    elif over:
        yield from ("", "It did not wait.")
    yield from _parts(wait.parts, wait.seconds)


def _parts(parts: list[WaitPart], seconds: float) -> Iterator[str]:
    for part in parts:
        share = part.seconds / seconds
        yield f"  {describe_seconds(part.seconds):>8}  {share:4.0%}  {part.text}"


def _setback(setback: Setback) -> Iterator[str]:
    first, *rest = setback.chain
    yield from ("", f"At {first.at} (seq {first.seq}), {first.text}")
    lines = [f"  <- {step.text} (seq {step.seq})" for step in rest]
    if (hidden := len(lines) - 2 * STEPS_AT_EACH_END) > 1:
        lines[STEPS_AT_EACH_END:-STEPS_AT_EACH_END] = [f"  <- {hidden:,} more steps (see --json)"]
    yield from lines
    if setback.input:
        yield f"  <- input: {setback.input}"
