"""What the reader of one scheduler's logs supplies."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from rota_events.log.formats import LogInput
from rota_replay.importers.lines import Line
from rota_replay.importers.translator import Translator

Files = Mapping[str, list[LogInput]]
"""The files that were given, under the names of their kinds in `opening.KINDS`."""

MALFORMED = (KeyError, ValueError, TypeError, AttributeError)
"""What a line raises when it has a known message, but not the fields that go with it."""


CONFIGURE = "configure"
"""The message of the line by which a reader applies a configuration, at the log's first time."""


def with_configuring(lines: Iterator[Line]) -> Iterator[Line]:
    """Yield the lines, with a `CONFIGURE` line before the first that has a time."""
    for line in lines:
        if line.at_us is not None:
            yield Line(line.file, 0, "", {}, CONFIGURE, line.at_us, routine=True, counted=False)
            yield line
            break
        yield line
    yield from lines


class Reader(ABC):
    """Makes one pass over a scheduler's files, and tells `log` what each line means."""

    def __init__(self, files: Files, log: Translator) -> None:
        self.files, self.log = files, log

    @abstractmethod
    def lines(self) -> Iterator[Line]:
        """Yield the lines of all the files, in the order in which they are to be read."""

    @abstractmethod
    def read(self, line: Line) -> None:
        """Translate one line. It counts as unknown unless it is routine or `log` hears of it."""

    def close(self) -> None:
        """Free what the pass has used."""
        self.log.close()
