"""An explanation, for reading."""

from collections.abc import Iterator

from rota_events.times import describe_seconds
from rota_replay.inspect.explain import Explanation
from rota_replay.inspect.explain.chains import Setback
from rota_replay.inspect.explain.waits import Wait

LINKS_AT_EACH_END = 6

_TROUBLES = ("stopping", "out-of-service")
"""A running array also has the causes of its next task."""


def lines_of(explanation: Explanation) -> Iterator[str]:
    yield f"{explanation.summary} (as of seq {explanation.seq}, {explanation.at})"
    running = explanation.state == "running" and all(
        c.kind in _TROUBLES for c in explanation.causes
    )
    if explanation.causes:
        yield from ("", "Its attempt is in trouble:" if running else "Why it waits:")
    for cause in explanation.causes:
        yield f"  [{cause.kind}] {cause.text}"
        if cause.remedy:
            yield f"      -> {cause.remedy}"
    yield from _wait(explanation.wait, over=running or not explanation.causes)
    if explanation.earlier_setbacks:
        yield from ("", f"Earlier setbacks, left out: {explanation.earlier_setbacks:,}")
    for setback in explanation.setbacks:
        yield from _setback(setback)


def _wait(wait: Wait, over: bool) -> Iterator[str]:
    if wait.parts:
        yield from (
            "",
            f"It {'waited' if over else 'has waited'} {describe_seconds(wait.seconds)}:",
        )
    elif over:
        yield from ("", "It did not wait.")
    for part in wait.parts:
        share = part.seconds / wait.seconds
        yield f"  {describe_seconds(part.seconds):>8}  {share:4.0%}  {part.text}"


def _setback(setback: Setback) -> Iterator[str]:
    first, *rest = setback.chain
    yield from ("", f"At {first.at} (seq {first.seq}), {first.text}")
    lines = [f"  <- {link.text} (seq {link.seq})" for link in rest]
    if (hidden := len(lines) - 2 * LINKS_AT_EACH_END) > 1:
        lines[LINKS_AT_EACH_END:-LINKS_AT_EACH_END] = [f"  <- {hidden:,} more steps (see --json)"]
    yield from lines
    if setback.input:
        yield f"  <- input: {setback.input}"
