"""Opens the files that a command is given as one log, whichever program wrote them."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from rota_events.errors import BadInput, did_you_mean
from rota_events.files.text import STANDARD_INPUT, source_name
from rota_events.log.formats import LogFormat, LogInput
from rota_events.log.formats.log_input import Warn
from rota_events.log.formats.registry import FORMATS, detect_format, format_named
from rota_events.log.source import Source

SNIFFED_CHARACTERS = 1 << 18


class FileKind(NamedTuple):
    """A kind of file: its scheduler, the `--format` that it has, and what gives it away."""

    scheduler: str
    format: str
    sign: str


_Q = r'\\?"'  # Docker and journald wrap a line in JSON, which escapes its quotes and tabs.
KINDS = {
    "yunikorn-log": FileKind(
        "yunikorn",
        "yunikorn-log",
        r"(?:INFO|DEBUG|WARN|ERROR|DPANIC)(?:[\t ]+|#011|\\t)(?:core|shim)[\w.]*(?:[\t ]|#011|\\t)",
    ),
    "yunikorn-events": FileKind(
        "yunikorn", "yunikorn-events", r'"(?:InstanceUUID|EventRecords|timestampNano)"\s*:'
    ),
    "yunikorn-config": FileKind("yunikorn", "", r'(?m)^\W{0,20}partitions"?[ \t]*:'),
    "arvados": FileKind("arvados", "arvados", rf"{_Q}(?:ClusterID|ContainerUUID|PID){_Q} ?:"),
    "slurm-completions": FileKind("slurm", "slurm", r"JobId=\d+ UserId=\S+ GroupId=\S+ Name="),
    "slurm-log": FileKind(
        "slurm",
        "slurm",
        r"\[\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d:.+-]{0,16}\] |slurmctld\[\d+\]: ",
    ),
    "slurm-config": FileKind("slurm", "", r"(?mi)^\W{0,4}(?:ClusterName|SlurmctldHost|NodeName)="),
}
READERS = {
    "yunikorn": "rota_replay.importers.yunikorn.reader:YuniKornReader",
    "arvados": "rota_replay.importers.arvados:ArvadosReader",
    "slurm": "rota_replay.importers.slurm.reader:SlurmReader",
}
"""Each scheduler's `module:class`, which is imported only for a log of that scheduler."""

FOREIGN_FORMATS = list(dict.fromkeys(kind.format for kind in KINDS.values() if kind.format))

_OWN_FACT = re.compile(
    r'[\ufeff\s\[,]*\{(?:(?!"PID")[^}]|\}(?!\s*\{)){0,9999}?"type"\s*:\s*"\w+\.\w+"'
)


def open_source(
    paths: Sequence[str | Path],
    warn: Warn,
    *,
    again: bool = False,
    follow: bool = False,
    format: str | None = None,
    reader: Path | None = None,
) -> Source:
    """Open one log of Rota's, or the files of one other scheduler.

    `format` overrides the guess, and `reader` is a user's own. Another scheduler's log can always
    be read again, unless it is opened to `follow` a pipe.
    """
    known = [*FOREIGN_FORMATS, *FORMATS]
    if format is not None and format not in known:
        hint = did_you_mean(format, known) or f" (the formats are {', '.join(known)})"
        raise BadInput(f"there is no format {format!r}{hint}")
    if format and reader:
        raise BadInput("--format and --reader both say how to read the log: give one of them")
    if paths.count(STANDARD_INPUT) > 1:
        raise BadInput("only one of the files can come from standard input")
    choose = partial(_open_format, others=paths[1:], follow=follow, format=format, reader=reader)
    return Source(paths[0], warn, again=again, open_format=choose)


def _open_format(
    first: LogInput,
    others: Sequence[str | Path],
    follow: bool,
    format: str | None,
    reader: Path | None,
) -> LogFormat:
    inputs = [first]
    inputs += (LogInput(path, source_name(path), first.warn, first.resources) for path in others)
    if others:  # The newest part is empty just after a rotation.
        inputs = [file for file in inputs if not _warn_if_empty(file)] or [first]
        first = inputs[0]
    kinds = ["custom" if reader else _kind_of(file, format) for file in inputs]
    if kinds == [""]:
        return (format_named(format) if format else detect_format(first))(first)
    files: dict[str, list[LogInput]] = {}
    for kind, file in zip(kinds, inputs, strict=True):
        if not kind:
            raise BadInput(
                f"{file.name} is not a log or configuration of YuniKorn, Arvados or Slurm, and "
                "only those can be given together"
            )
        if file.path is None and (others or not follow):
            file.copy_to_disk()
        files.setdefault(kind, []).append(file)
    from rota_replay.importers.foreign_log import ForeignLog  # Rota's own logs need none of it.

    if reader:
        from rota_replay.importers.custom import CustomReader

        return ForeignLog(first, reader.name, files, partial(CustomReader, reader))
    if len(schedulers := sorted({KINDS[kind].scheduler for kind in files})) > 1:
        raise BadInput(f"the files are of different schedulers: {' and '.join(schedulers)}")
    formats = [name for name in FOREIGN_FORMATS if any(KINDS[k].format == name for k in files)]
    if not formats:
        raise BadInput(f"{first.name} is a configuration, and not a log: give the log with it")
    return ForeignLog(first, formats[0], files, resolve_name(READERS[schedulers[0]]))


def _warn_if_empty(file: LogInput) -> bool:
    if format_named("sqlite").sniff(file) or file.opening():
        return False
    file.warn(f"{file.name} is empty")
    return True


def _kind_of(file: LogInput, format: str | None) -> str:
    """Return the file's name in `KINDS`, or "" if it is left to Rota's own formats."""
    if format in FORMATS or format_named("sqlite").sniff(file):
        return ""
    kind = _sniff(file)
    allowed = [name for name, each in KINDS.items() if each.format == format]
    if not allowed or kind in allowed:
        return kind
    is_companion = kind and KINDS[kind].scheduler == KINDS[allowed[0]].scheduler
    return kind if is_companion and not KINDS[kind].format else allowed[-1]


def _sniff(file: LogInput) -> str:
    """Return the kind whose sign comes first. It reads no further, so a pipe need not have more."""
    text = ""
    for piece in file.text():
        start = max(len(text) - 4096, 0)
        text += piece
        if _OWN_FACT.match(text):
            return ""
        signs = ((re.compile(kind.sign).search(text, start), name) for name, kind in KINDS.items())
        if found := [(sign.start(), name) for sign, name in signs if sign]:
            return min(found)[1]
        if len(text) > SNIFFED_CHARACTERS:
            break
    return ""
