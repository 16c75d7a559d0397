"""Splits the lines of YuniKorn's scheduler log, which zap writes in its console encoding."""

import re
from collections.abc import Iterator
from contextlib import suppress

from rota_events.log.formats import LogInput
from rota_events.log.formats.timestamps import parse_timestamp
from rota_replay.importers.lines import Line, json_object, text_lines, well_typed

# journalctl prints a tab as spaces, and rsyslog as #011.
_TAB = r"(?:\t|#011| +)"
_ENTRY = re.compile(
    rf"(\d{{4}}-\d\d-\d\dT[\d:.]{{8,18}}(?:Z|[-+][\d:]{{4,5}})){_TAB}([A-Z]{{4,6}}){_TAB}"
    rf"(?:([\w.]+){_TAB})?[\w./-]+\.go:\d+{_TAB}"
)
_FIELDS = re.compile(r'(?:\t|#011| )\{["}]')
_STACK_FRAME = re.compile(r"\.(?:go|s):\d+(?: \+0x\w+)?$|(?:^|\s)[\w/-]+\.[\w./*()\[\]-]+$")
_AMOUNT = re.compile(r"([^\s\[]+):(-?\d+)")

_NOT_TEXT = {
    "placeholder": bool,
    "placeholders being replaced": int,
    "preempted": int,
    "releasing": int,
    "releasing placeholders": int,
    "no.of victims": int,
}

_ROUTINE_LOGGERS = (
    *("shim", "admission", "kubernetes", "deprecation", "core.config", "core.entrypoint"),
    *("core.events", "core.metrics", "core.rest", "core.rmproxy", "core.rpc", "core.security"),
    *("core.scheduler.application.usage", "core.scheduler.fsm", "core.scheduler.health"),
    *("core.scheduler.nodesusage", "core.scheduler.ugm"),
)
_ROUTINE = (
    *("added new request", "added partitions", "adding new foreign", "adding node to partition"),
    *("adding recovered", "allocation is already preempted", "allocation is not found"),
    *("application not found while", "application is already reserved", "application state"),
    *("configured queue added", "dynamic queue added", "failed to add application", "filtering"),
    *("found outstanding requests", "found victims for quota", "guaranteed resources setting"),
    *("handling ", "max resources setting", "node allocation re", "nodesorting policy"),
    *("parent queue exceeds", "preconditions has passed", "processing allocation", "root queue"),
    *("queue update failed unexpectedly", "quota preemption results", "removed node from avail"),
    *("removing foreign", "removing terminated application", "replacing placeholder: "),
    *("reservation ", "reserving node for ask", "rule result for", "setting quota preemption"),
    *("starting ", "successfully added node", "trigger", "unknown gang scheduling style"),
    *("unreserving allocation", "updated pending resources", "updating foreign", "yk_app_summary"),
    *("provided rule", "user rule", "tag rule", "fixed rule", "recovery rule", "no rule matched"),
    *("updating placement manager", "usage is below max", "victim is already released"),
)


def parse_log(file: LogInput) -> Iterator[Line]:
    """Yield the lines, with their messages in lower case, since versions differ in that."""
    for line in text_lines(file):
        if entry := _ENTRY.search(line.text):
            with suppress(ValueError):
                _fill_in(line, entry)
        else:
            line.routine = bool(_STACK_FRAME.search(line.text[-300:]))
        yield line


def _fill_in(line: Line, entry: re.Match[str]) -> None:
    time, level, logger = entry.groups("")
    line.at_us = parse_timestamp(time)
    rest = line.text[entry.end() :]
    line.routine = level == "DEBUG" or logger.startswith(_ROUTINE_LOGGERS)
    if line.routine and logger != "core.entrypoint":
        return
    fields = _FIELDS.search(rest)
    line.message = (rest[: fields.start()] if fields else rest).strip().lower()
    line.fields = well_typed(json_object(rest[fields.start() :]), _NOT_TEXT) if fields else {}
    line.routine |= line.message.startswith(_ROUTINE)


def amounts_in(text: str) -> dict[str, int]:
    """Return the amounts above zero in Go's form of a resource: `map[memory:1024 vcore:1000]`."""
    return {name: int(amount) for name, amount in _AMOUNT.findall(text) if int(amount) > 0}
