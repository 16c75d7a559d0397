"""Opening the LOG that a command is given, in whichever format it is."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Self

from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.files.text import source_name
from rota_events.log.chain import Link
from rota_events.log.formats.base import LogFormat, OnDamage
from rota_events.log.formats.log_input import LogInput, Warn
from rota_events.log.formats.registry import detect_format


class Source:
    """An open log: a file, or standard input for `-`. `log` is its SQLite reader, if it has one.

    A file can be read any number of times, and so can a pipe that is opened with `again`.
    Each warning is given once. `open_format` takes the place of the choice among Rota's formats.
    """

    def __init__(
        self,
        source: str | Path,
        warn: Warn,
        *,
        again: bool = False,
        name: str = "",
        open_format: Callable[[LogInput], LogFormat] | None = None,
    ) -> None:
        self.name = name or source_name(source)
        self._warn = warn
        self.warnings: dict[str, None] = {}
        with ExitStack() as resources:
            self._resources = resources.enter_context(ExitStack())
            try:
                file = LogInput(source, self.name, self.warn, self._resources)
                if again and file.path is None:
                    file.copy_to_disk()
                self.format = (open_format or detect_format(file))(file)
            except OSError as error:
                raise BadInput(f"cannot read {self.name}: {error.strerror}") from None
            resources.pop_all()
        file.stop_keeping()
        self.log = self.format.database

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings[message] = None
            self._warn(message)

    def entries(self) -> Iterator[Entry]:
        """Yield the facts. A log with none raises `BadInput`, so that it is never called clean."""

        def first_then_rest() -> Iterator[Iterable[Entry]]:
            entries = self.format.read()
            if (first := next(entries, None)) is None:
                raise BadInput(f"{self.name} holds no facts")
            yield from ([first], entries)

        return chain.from_iterable(first_then_rest())

    def links(self, damaged: OnDamage | None = None) -> Iterator[Link]:
        """Yield the records. Raises `FactsOnly` if the format has none; see `LogFormat.links`."""
        return self.format.links(damaged)


def read_entries(source: str | Path, warn: Warn) -> Iterator[Entry]:
    """Open the log and yield its facts. Raises `BadInput` at what cannot be read."""

    def opened_once() -> Iterator[Iterable[Entry]]:
        with Source(source, warn) as opened:
            yield opened.entries()

    return chain.from_iterable(opened_once())
