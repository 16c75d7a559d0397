"""Any LOG: a SQLite file, JSON Lines or a JSON array, gzipped or not, or `-` for standard input."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, cast

from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.log.chain import DamagedLog, Link
from rota_events.log.formats.full_export import read_links
from rota_events.log.formats.jsonl import FactReader
from rota_events.log.formats.text import SQLITE_MAGIC, Block, Warn, read_blocks, unpacked
from rota_events.log.sqlite.database import is_database
from rota_events.log.sqlite.reader import LogReader


class Source:
    """An open LOG. `log` is there if it is a SQLite one.

    A file can be read any number of times, and so can a pipe that is opened with `again`.
    Each warning is given once.
    """

    def __init__(
        self, source: str | Path, warn: Warn, *, again: bool = False, name: str = ""
    ) -> None:
        self.name = name or ("standard input" if source == "-" else str(source))
        self.log: LogReader | None = None
        self._warn = warn
        self._warned: set[str] = set()
        self._path = None if source == "-" else Path(source)
        self._pipe: Iterator[bytes] | None = None
        with ExitStack() as stack:
            try:
                self._prepare(stack, again)
            except OSError as error:
                raise BadInput(f"cannot read {self.name}: {error.strerror}") from None
            self._open = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def _prepare(self, stack: ExitStack, again: bool) -> None:
        if self._path and is_database(self._path):
            self.log = stack.enter_context(LogReader(self._path))
            return
        pieces = stack.enter_context(self._pieces())
        start = next(pieces, b"")
        is_file = self._path is not None and self._path.is_file()
        if start == SQLITE_MAGIC or (again and not is_file):
            self._path = Path(stack.enter_context(TemporaryDirectory(prefix="rota-")), "log")
            with self._path.open("wb") as copy:
                copy.writelines(chain([start], pieces))
            if start == SQLITE_MAGIC:
                self.log = stack.enter_context(LogReader(self._path))
        elif not is_file:
            self._pipe = chain([start], pieces)

    @contextmanager
    def _pieces(self) -> Iterator[Iterator[bytes]]:
        if self._pipe is not None:
            yield self._pipe
        elif self._path is None:
            yield unpacked(self.name, cast(BufferedIOBase, sys.stdin.buffer), self.warn)
        else:
            with self._path.open("rb") as stream:
                yield unpacked(self.name, stream, self.warn)

    def _blocks(self) -> Iterator[Block]:
        with self._pieces() as pieces:
            yield from read_blocks(self.name, pieces, self.warn)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    def batches(self, look_ahead: bool = True) -> Iterator[Iterable[Entry]]:
        """The facts, some at a time. Each batch must be used up before the next is taken.

        Without `look_ahead`, a pipe's facts are given as they come; see `FactReader.read`.
        """
        if self.log is None:
            return FactReader(self.name, self.warn).read(self._blocks(), look_ahead)
        return (link.record.entries() for link in self.links())

    def entries(self) -> Iterator[Entry]:
        return chain.from_iterable(self.batches())

    def links(self, damaged: Callable[[DamagedLog], None] | None = None) -> Iterator[Link]:
        """The records. Raises `FactsOnly` where there are none; see `read_links` for `damaged`."""
        if self.log is None:
            return read_links(self.name, self._blocks(), self.warn, damaged)
        if not self.log.head.number:
            raise BadInput(f"{self.name} holds no facts")
        return self.log.links()


def read_entries(source: str | Path, warn: Warn) -> Iterator[Entry]:
    """Raises `BadInput` at what cannot be read, and for a log with no known fact."""

    def batches() -> Iterator[Iterable[Entry]]:
        with Source(source, warn) as opened:
            yield from opened.batches()

    return chain.from_iterable(batches())
