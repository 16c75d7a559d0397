"""Text files as people's editors save them: with a BOM or none, in UTF-16, with CRLF."""

import codecs
import sys
from pathlib import Path

from rota_events.errors import BadInput

MAX_FILE_BYTES = 64 << 20
STANDARD_INPUT = "-"

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def source_name(path: str | Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def read_text(path: str | Path) -> str:
    """With every line ending as `\\n`. The path `-` is standard input."""
    source = source_name(path)
    try:
        if str(path) == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise BadInput(f"{source}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{source}: the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return decode_text(data, source)


def decode_text(data: bytes, source: str, errors: str = "strict") -> str:
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"this is not {encoding.upper()} text; save the file as UTF-8"
        raise BadInput(f"{source}:{line}: {cause}") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[:2].count(0) == 1:  # An ASCII character in UTF-16.
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8"


def read_lines(path: str | Path) -> list[str]:
    """The lines that are not blank, each as it stands."""
    lines = [line for line in read_text(path).split("\n") if line.strip()]
    if not lines:
        raise BadInput(f"{source_name(path)} has no lines")
    return lines
