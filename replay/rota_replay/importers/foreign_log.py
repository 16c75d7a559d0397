"""The log format that runs a reader over another scheduler's files."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from re import sub

from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.log.citations import Reading
from rota_events.log.formats import LogFormat, LogInput
from rota_replay.importers.lines import Line, with_lookahead
from rota_replay.importers.reader import MALFORMED, Files, Reader
from rota_replay.importers.translator import Translator

_KINDS_OF_UNKNOWN_KEPT = 100
_KINDS_OF_UNKNOWN_NAMED = 3


class ForeignLog(LogFormat):
    """Translates the files anew at each `read`."""

    reading: Reading

    def __init__(
        self, file: LogInput, name: str, files: Files, reader: Callable[[Files, Translator], Reader]
    ) -> None:
        super().__init__(file)
        self._files, self._reader = files, reader
        self.reading = Reading(name)

    @staticmethod
    def sniff(file: LogInput) -> bool:
        return False  # `opening` chooses it, since it may need several files.

    def read(self) -> Iterator[Entry]:
        lines: Counter[str] = Counter()
        unknown: dict[str, _UnknownLines] = {}
        translated = False
        log = Translator()
        with closing(self._reader(self._files, log)) as reader:
            for line in with_lookahead(_worth_reading(reader.lines(), lines)):
                log.begin(line)
                try:
                    reader.read(line)
                except MALFORMED:
                    log.understood = False
                if not log.understood:
                    unknown.setdefault(line.file, _UnknownLines()).add(line)
                if log.entries:
                    translated |= line.counted
                    if translated:  # A configuration's facts alone do not make a log.
                        yield from log.entries
                        log.entries.clear()
        for name, found in unknown.items():
            if found.count == lines[name] or not translated:
                raise BadInput(f"{self._nothing_in(name)}: {found.describe(lines[name])}")
            self.file.warn(f"{name}: {found.describe(lines[name])}")
        if not translated:
            raise BadInput(self._nothing_in(self.file.name))
        self._sum_up(log, lines.total(), sum(each.count for each in unknown.values()))

    def _nothing_in(self, name: str) -> str:
        return f"{name}, read as {self.reading.format}, says nothing about jobs or nodes"

    def _sum_up(self, log: Translator, lines: int, unknown: int) -> None:
        limits = list(log.limits)
        if assumed := [f"{n:,} {what}{'s' * (n > 1)}" for what, n in (+log.assumed).items()]:
            limits.append(f"the earlier life of {', '.join(assumed)} that it never introduces")
        unjudged = [rule for rules in log.limits.values() for rule in rules]
        unjudged += [] if log.ordered else ["first-seen-order"]
        self.reading = Reading(self.reading.format, lines, unknown, limits, unjudged)


def _worth_reading(lines: Iterator[Line], counts: Counter[str]) -> Iterator[Line]:
    """Count each file's lines, and leave out the routine ones that have no message.

    A log at the level DEBUG is mostly those, and they would use up a reader's look ahead.
    """
    for line in lines:
        counts[line.file] += line.counted
        if line.message or not line.routine:
            yield line


class _UnknownLines:
    """Counts one file's unknown lines, by kind."""

    def __init__(self) -> None:
        self.count = 0
        self._kinds: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, line: Line) -> None:
        self.count += 1
        words = (line.message or line.text)[:60]
        kind = sub(r"\d+", "", words)
        if kind in self._kinds or len(self._kinds) < _KINDS_OF_UNKNOWN_KEPT:
            self._kinds[kind] += 1
            self._first.setdefault(kind, f"{line.unit} {line.number} ({words!r})")

    def describe(self, total: int) -> str:
        commonest = self._kinds.most_common(_KINDS_OF_UNKNOWN_NAMED)
        examples = ", ".join(self._first[kind] for kind, _ in commonest)
        verb = "was" if self.count == 1 else "were"
        return f"{self.count:,} of {total:,} lines {verb} not understood, such as {examples}"
