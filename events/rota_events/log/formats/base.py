"""What a log format supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.log.chain import DamagedLog, Link
from rota_events.log.citations import Reading
from rota_events.log.formats.log_input import LogInput
from rota_events.log.sqlite.reader import LogReader

OnDamage = Callable[[DamagedLog], None]


class FactsOnly(BadInput):
    """Records were asked of a log that has only facts."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} holds only facts, and this needs the records: "
            "give the SQLite log, or what `rota log export --full` prints"
        )


class LogFormat(ABC):
    """A reader of one kind of log. A format needs only `sniff` and `read`."""

    database: LogReader | None = None
    """The SQLite log with its indexes and snapshots, if the format has one."""

    reading: Reading | None = None
    """For another scheduler's log, what the last whole pass over it understood."""

    def __init__(self, file: LogInput) -> None:
        self.file = file

    @staticmethod
    @abstractmethod
    def sniff(file: LogInput) -> bool:
        """Return whether the file is in this format, judging by its content and not its name.

        Read no more than you need: what is read of a pipe is waited for, and kept for `read`.
        """

    @abstractmethod
    def read(self) -> Iterator[Entry]:
        """Yield the facts from the start, in order. It may be called more than once.

        Raise `BadInput` at what cannot be read, and tell `file.warn` of what is passed over.
        """

    def follow(self) -> Iterator[Iterable[Entry]]:
        """Yield the facts in batches, each as soon as it has arrived through a pipe."""
        return ([entry] for entry in self.read())

    def links(self, damaged: OnDamage | None = None) -> Iterator[Link]:
        """Yield Rota's own records. Raises `FactsOnly` if the format has none.

        Given `damaged`, a format may report an altered record there and go on reading.
        """
        next(self.read(), None)  # A file that cannot be read at all gets that error instead.
        raise FactsOnly(self.file.name)
