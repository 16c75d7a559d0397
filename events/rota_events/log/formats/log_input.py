"""The file or pipe that a log format reads, with gzip, encodings and line endings undone."""

import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rota_events.errors import BadInput
from rota_events.files.text import STANDARD_INPUT, open_binary, text_decoder, without_gzip

START_BYTES = 16
BLOCK_BYTES = 1 << 16
MAX_LINE_BYTES = 1 << 30

Warn = Callable[[str], None]


class Block(NamedTuple):
    """Whole lines in UTF-8, the first of them number `line`.

    Only a file's last line may lack its newline. Bytes that are not text stand as they were.
    """

    line: int
    data: bytes


class LogInput:
    """One log's content. `chunks`, `blocks` and `lines` each begin at its start.

    A pipe can be read again only until `stop_keeping` is called, or after `copy_to_disk`. `path`
    is None for a pipe. What is put in `resources` is closed with the log.
    """

    def __init__(self, source: str | Path, name: str, warn: Warn, resources: ExitStack) -> None:
        self.name, self.warn, self.resources = name, warn, resources
        self.path = Path(source) if source != STANDARD_INPUT and Path(source).is_file() else None
        self._pipe = self._read(source)
        self._kept: list[bytes] = []
        self._keeping = True
        resources.callback(self._pipe.close)

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes as they arrive. The first chunk has `START_BYTES`, if the file does."""
        if self.path:
            yield from self._read(self.path)
            return
        yield from self._kept
        for chunk in self._pipe:
            if self._keeping:
                self._kept.append(chunk)
            yield chunk

    def blocks(self) -> Iterator[Block]:
        """Yield the text many lines at a time, for a format that decodes them together."""
        line, rest = 1, bytearray()
        for chunk in self._as_utf8():
            if end := chunk.rfind(b"\n") + 1:
                yield Block(line, bytes(rest) + chunk[:end])
                line += chunk.count(b"\n")
                rest.clear()
            rest += chunk[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise BadInput(f"{self.name}, line {line}: longer than the limit of 1 GiB")
        if rest:
            yield Block(line, bytes(rest))

    def first_block(self) -> bytes:
        """Return the first lines that are not all blank, or nothing if there are none."""
        return next((block.data for block in self.blocks() if block.data.strip()), b"")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line's number and its text, without its line ending."""
        for first, data in self.blocks():
            yield from enumerate(
                data.decode(errors="replace").removesuffix("\n").split("\n"), first
            )

    def stop_keeping(self) -> None:
        """Stop keeping what is read from a pipe, so that memory does not grow with the log."""
        self._keeping = False

    def copy_to_disk(self) -> Path:
        """Copy the bytes to a temporary file, and read from there from now on."""
        self.stop_keeping()
        path = Path(self.resources.enter_context(TemporaryDirectory(prefix="rota-")), "log")
        with path.open("wb") as copy:
            copy.writelines(self.chunks())
        self.path = path
        return path

    def _read(self, source: str | Path) -> Generator[bytes, None, None]:
        try:
            with open_binary(source) as packed:
                stream = without_gzip(packed)
                chunk = stream.read(START_BYTES)
                while chunk:
                    yield chunk
                    chunk = stream.read1(BLOCK_BYTES)
        except EOFError:
            self.warn(f"{self.name}: the gzip data is cut short; using what came before")
        except (OSError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise BadInput(f"cannot read {self.name}: {reason}") from None

    def _as_utf8(self) -> Iterator[bytes]:
        """Yield the text. A character that the end of the file cuts in two is left out."""
        chunks = self.chunks()
        start = next(chunks, b"")
        decode = text_decoder(start, "surrogateescape").decode
        try:
            for chunk in chain([start], chunks):
                yield decode(chunk).encode(errors="surrogateescape")
        except UnicodeError:
            raise BadInput(f"{self.name} is neither a SQLite log nor text") from None
