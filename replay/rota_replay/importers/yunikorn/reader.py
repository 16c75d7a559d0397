"""Reads YuniKorn's log, its events, or both, with the limits from any queues.yaml.

The log and the events mostly tell the same things. Given both, the log is translated, and the
events add what it lacks: cordons, resized nodes, and changes of the queues' limits.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import PurePath

from rota_events.log.formats import LogInput
from rota_replay.importers.amounts import Amounts, to_resources
from rota_replay.importers.lines import Line, by_time, in_order
from rota_replay.importers.reader import CONFIGURE, Files, Reader, with_configuring
from rota_replay.importers.translator import Translator
from rota_replay.importers.yunikorn import events
from rota_replay.importers.yunikorn.event_syntax import parse_events
from rota_replay.importers.yunikorn.log_syntax import parse_log
from rota_replay.importers.yunikorn.partition import Partition
from rota_replay.importers.yunikorn.scheduler_log import SchedulerLog

_END_OF_EVENTS = "end of the events"
_ONLY_IN_EVENTS = (events.SCHEDULABLE, events.RESIZED, events.QUEUE_MAX, events.QUEUE_GUARANTEED)
_REST_OF_A_MILLISECOND_US = 999
_LONGEST_LAG_US = 2_000_000


class YuniKornReader(Reader):
    """Gives each line to the reader of its kind of file."""

    def __init__(self, files: Files, log: Translator) -> None:
        super().__init__(files, log)
        self._logs = files.get("yunikorn-log", [])
        self._event_files = files.get("yunikorn-events", [])
        self._configs = deque(_first_config_first(files.get("yunikorn-config", [])))
        self._partition = Partition(log)
        self._log_reader = SchedulerLog(self._partition)
        self._events_tell_limits = False
        self._events = events.Events(self._partition)
        self._unlogged: dict[str, int] = {}
        """When the events put each ask on a node, if the log has yet to say so."""
        self._waiting: dict[tuple[str, str], Line] = {}
        self._lowered: dict[str, Line] = {}
        """The queues whose max a reload has lowered, until that is sure to be in force."""
        self._reloaded_us = 0
        log.cannot_show("priorities, exit codes, or when a pod's process starts")
        if not self._configs:
            log.cannot_show("the queues' first limits, unless you give queues.yaml too")
        if not self._event_files:
            log.cannot_show("cordons or changes of limits, unless you give the events too")
        if not self._logs:
            log.cannot_show(
                "placeholders or the start of a replacement, unless you give the log too",
                "replace-once",
            )

    def lines(self) -> Iterator[Line]:
        logged = in_order(self._logs, parse_log) if self._logs else ()
        recorded: Iterable[Line]
        recorded = in_order(self._event_files, parse_events) if self._event_files else ()
        if logged and recorded:
            last = Line("", 0, "", {}, _END_OF_EVENTS, routine=True, unit="event", counted=False)
            recorded = chain(recorded, [last])
        # The log's times are cut to milliseconds, and a line follows its event.
        lines = by_time((logged, _REST_OF_A_MILLISECOND_US), (recorded, 0))
        return with_configuring(self._noting_gaps(lines) if logged and recorded else lines)

    def _noting_gaps(self, lines: Iterator[Line]) -> Iterator[Line]:
        """Yield the lines, and tell the user of allocations that only the events cover."""
        outside, since_the_log, has_begun = 0, 0, False
        for line in lines:
            if line.unit == "line" and line.at_us is not None:
                outside += 0 if has_begun else since_the_log
                since_the_log, has_begun = 0, True
            since_the_log += line.message == events.ALLOCATED
            yield line
        if outside := outside + since_the_log:
            self.log.cannot_show(
                f"the {outside:,} allocations that the events have from before or after the log, "
                "unless you check the events alone"
            )

    def read(self, line: Line) -> None:
        if self._lowered and (line.at_us or 0) >= self._reloaded_us + _LONGEST_LAG_US:
            self._apply_lowered()
        if line.message == CONFIGURE:
            self._configure()
        elif line.unit == "line":
            self._read_log(line)
        elif self._logs:
            self._read_beside_the_log(line)
        else:
            self._events.read(line)

    def _configure(self) -> None:
        """Apply the next configuration. If there is none, no limit is known any more.

        A reload is logged before it acts, and an allocation after, so for a moment each queue has
        the higher of its old and new max.
        """
        from rota_replay.importers.yunikorn.config import queue_limits  # YAML is slow to import.

        limits, file = self._events.limits, self._configs.popleft() if self._configs else None
        new = queue_limits(file) if file else {}
        self._lowered.clear()
        for queue in [queue for queue in limits if queue not in new]:
            if any(limits.pop(queue).values()):
                self.log.queue_configured(queue)
        for queue, (line, amounts) in new.items():
            most = amounts["max"]
            if self._reloaded_us:
                most = _higher(limits.get(queue, {}).get("max"), most)
            if most != amounts["max"]:
                self._lowered[queue] = line
            limits[queue] = amounts
            with self.log.citing(line):
                self.log.queue_configured(queue, most, amounts["guaranteed"])

    def _apply_lowered(self) -> None:
        for queue, line in self._lowered.items():
            with self.log.citing(line):
                self.log.queue_configured(queue, **self._events.limits.get(queue, {}))
        self._lowered.clear()

    def _read_log(self, line: Line) -> None:
        if line.message == "updating partitions":
            self.log.ignore()
            if self._log_reader.beside_events and self._events_tell_limits:
                if self._configs:
                    self._configs.popleft()
                return
            if self._events.limits and not self._configs:
                self.log.cannot_show(f"the limits after the reload at {line.citation().place}")
            self._reloaded_us = line.at_us or 0
            self._configure()
            return
        node = line.fields.get("targetNode", "")
        if not self._log_reader.beside_events and self.log.state_of(node) == "held":
            self.log.node_resumed(node)  # The events ended before they could say so.
        self._log_reader.read(line)
        if line.message.startswith(("scheduler allocation", "scheduler replace")):
            self._unlogged.pop(line.fields.get("allocationKey", ""), None)
        if self._waiting:
            self._apply_waiting(line.at_us or 0)

    def _read_beside_the_log(self, line: Line) -> None:
        at_us, subject = line.at_us or 0, line.fields.get("objectID", "")
        if self._events.knows(line):
            self.log.ignore()
        self._log_reader.beside_events = line.message != _END_OF_EVENTS
        self._events_tell_limits |= line.message == events.QUEUE_MAX  # Those of 1.4 never do.
        if str(line.fields.get("message")).startswith(events.VICTIM):
            self._log_reader.victim_named(line, subject)
        elif line.message == events.PUT_ON_NODE:
            self._unlogged[line.fields["referenceID"]] = at_us
        elif line.message in _ONLY_IN_EVENTS and subject != "root":
            self._waiting[line.message, subject] = line
        self._apply_waiting(at_us)
        # Until a new bound applies, there is none, since it may be higher than the old one.
        if self._waiting.get((line.message, subject)) is line:
            if line.message == events.QUEUE_MAX:
                self.log.queue_configured(subject)
            elif line.message == events.RESIZED:
                self.log.node_resized(subject, None)

    def _apply_waiting(self, now_us: int) -> None:
        """Apply each event once the log has told of the allocations that came before it."""
        unlogged = self._unlogged
        while unlogged and next(iter(unlogged.values())) < now_us - _LONGEST_LAG_US:
            del unlogged[next(iter(unlogged))]
        oldest_us = next(iter(unlogged.values()), None)
        for (message, subject), event in list(self._waiting.items()):
            opens = str(event.fields.get("message")).endswith("true")
            is_queue = message in (events.QUEUE_MAX, events.QUEUE_GUARANTEED)
            if opens or oldest_us is None or oldest_us > (event.at_us or 0):
                del self._waiting[message, subject]
                if is_queue or self.log.state_of(subject):
                    with self.log.citing(event):
                        self._events.read(event)


def _higher(one: Amounts | None, other: Amounts) -> Amounts:
    """Return the max that allows whatever either does. A resource left out has no bound."""
    first, second = to_resources(one), to_resources(other)
    return {name: max(amount, second[name]) for name, amount in first.items() if name in second}


def _first_config_first(files: list[LogInput]) -> list[LogInput]:
    """Return the files as given, but with `queues.yaml` before `queues-2.yaml`, unlike a shell."""
    stems = [PurePath(file.name).stem for file in files]
    return sorted(files, key=lambda f: not all(s.startswith(PurePath(f.name).stem) for s in stems))
