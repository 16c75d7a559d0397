"""The file or pipe that a log format reads, with gzip, encodings and line endings undone."""

import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from os import SEEK_END
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import IO, NamedTuple

from rota_events.errors import BadInput
from rota_events.files.text import STANDARD_INPUT, open_binary, text_decoder, without_gzip

START_BYTES = 16
BLOCK_BYTES = 1 << 16
MAX_LINE_BYTES = 1 << 30
MOST_HELD_BYTES = 16 << 20
"""More of an unfinished line, or of a pipe that may be read again, waits in a temporary file."""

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
        self._kept = resources.enter_context(SpooledTemporaryFile(MOST_HELD_BYTES))  # noqa: SIM115
        self._keeping = True
        resources.callback(self._pipe.close)

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes as they arrive. The first chunk has `START_BYTES`, if the file does."""
        if self.path:
            yield from self._read(self.path)
            return
        offset = 0
        self._kept.seek(0)
        while chunk := self._kept.read(BLOCK_BYTES):
            offset += len(chunk)
            yield chunk
            self._kept.seek(offset)
        for chunk in self._pipe:
            if self._keeping:
                self._kept.seek(0, SEEK_END)
                self._hold(self._kept, chunk)
            yield chunk

    def blocks(self) -> Iterator[Block]:
        """Yield the text many lines at a time, for a format that decodes them together."""
        line = 1
        with SpooledTemporaryFile(MOST_HELD_BYTES) as rest:
            for piece in self.text():
                chunk = piece.encode(errors="surrogateescape")
                if end := chunk.rfind(b"\n") + 1:
                    self._hold(rest, chunk[:end])
                    yield Block(line, _take_all(rest))
                    line += chunk.count(b"\n")
                self._hold(rest, chunk[end:])
                if rest.tell() > MAX_LINE_BYTES:
                    raise BadInput(f"{self.name}, line {line}: longer than the limit of 1 GiB")
            if rest.tell():
                yield Block(line, _take_all(rest))

    def opening(self) -> str:
        """Return the text from its first mark to at least its line's end, or a block's size."""
        opening = ""
        for piece in self.text():
            opening = (opening + piece).lstrip()
            if "\n" in opening or len(opening) > BLOCK_BYTES:
                break
        return opening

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

    def _hold(self, file: IO[bytes], data: bytes) -> None:
        try:
            file.write(data)
        except OSError as error:
            cause = f"no room for a temporary file ({error.strerror})"
            raise BadInput(f"cannot read {self.name}: {cause}") from None

    def text(self) -> Iterator[str]:
        """Yield the text in pieces. A character that the file's end cuts in two is left out."""
        chunks = self.chunks()
        start = next(chunks, b"")
        decode = text_decoder(start, "surrogateescape").decode
        try:
            for chunk in chain([start], chunks):
                yield decode(chunk)
        except UnicodeError:
            raise BadInput(f"{self.name} is neither a SQLite log nor text") from None


def _take_all(file: IO[bytes]) -> bytes:
    file.seek(0)
    data = file.read()
    file.seek(0)
    file.truncate()
    return data
