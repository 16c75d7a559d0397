"""Takes out of an explanation what rests on the size of nodes that a log does not give."""

from msgspec.structs import replace

from rota_events.facts import NodeJoined
from rota_replay.inspect.explain.waits import WaitBreakdown, WaitPart
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_services.scheduler.diagnosis import Cause

_NOT_SHOWN = "the log gives neither the reason nor the sizes of all nodes"
_ABOUT_ROOM = (
    "never-fits",
    "no-room",
    "out-of-service",
    "reservation",
    "ahead",
    "burst",
    "nothing",
)


def has_unsized_nodes(replayer: LogReplayer, upto: Position) -> bool:
    """Return whether this is another scheduler's log, in which a node joins with no capacity."""
    entries = replayer.entries(0, upto) if replayer.source.format.reading else ()
    return any(isinstance(each.fact, NodeJoined) and not each.fact.capacity for each in entries)


def causes_without_room(causes: list[Cause]) -> list[Cause]:
    """Return the causes, with all that is about room put down as not shown."""
    kept = [each for each in causes if each.kind not in _ABOUT_ROOM]
    if len(kept) < len(causes):
        kept.append(Cause(kind="nothing", text=_NOT_SHOWN))
    return kept


def wait_without_room(wait: WaitBreakdown) -> WaitBreakdown:
    """Return the wait, with all that is about room put down as not shown."""
    parts = [each for each in wait.parts if each.kind not in _ABOUT_ROOM]
    if seconds := sum(each.seconds for each in wait.parts if each.kind in _ABOUT_ROOM):
        parts.append(WaitPart("nothing", _NOT_SHOWN, seconds))
    return replace(wait, parts=sorted(parts, key=lambda each: -each.seconds))
