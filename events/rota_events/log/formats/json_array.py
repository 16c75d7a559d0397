"""Facts as a JSON array, or as objects spread over lines in the way that `jq` prints them."""

import json
import re
from collections.abc import Iterator

import msgspec

from rota_events.errors import BadInput
from rota_events.log.formats.jsonl import JsonLines, NotJson
from rota_events.log.formats.log_input import Block, LogInput

MAX_VALUE_BYTES = 128 << 20
"""Of one value, with the blanks before it."""

_START = re.compile(r"\s*(\[[\s,]*([{\]]|$)|\{[ \t]*\n)")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_LONGEST_WORD = len("-Infinity")


class JsonArray(JsonLines):
    """Reads each value as if it were a line, and holds little more than one value in memory."""

    @staticmethod
    def sniff(file: LogInput) -> bool:
        return bool(_START.match(file.opening()))

    def blocks(self) -> Iterator[Block]:
        return _ValueReader(self.file).blocks()


class _ValueReader:
    """Walks over the file's text. `_text` is the part in memory, which is used up to `_at`."""

    def __init__(self, file: LogInput) -> None:
        self._file = file
        self._pieces = file.text()
        self._text, self._at, self._line = "", 0, 1
        self._blanks = 0

    def blocks(self) -> Iterator[Block]:
        """Yield each value on one line, with the number of the line on which it began."""
        in_array, line = False, 1
        while self._skip_blanks():
            if self._text[self._at] == "[]"[in_array]:
                in_array = not in_array
                self._advance(self._at + 1)
                continue
            line = self._line
            if (value := self._take_value()) is None:
                in_array, line = True, self._line
                break
            yield Block(line, value.replace("\n", " ").encode(errors="surrogateescape") + b"\n")
        if in_array:
            name = self._file.name
            self._file.warn(f"{name}, line {line}: the file is cut short; using what came before")

    def _skip_blanks(self) -> bool:
        """Move to the next value or bracket, and return whether there is one."""
        while True:
            blanks = _BETWEEN_VALUES.match(self._text, self._at)
            self._advance(blanks.end() if blanks else self._at)
            if self._at < len(self._text):
                return True
            if not self._read_more():
                return False

    def _take_value(self) -> str | None:
        """Return the next value's text, or None if the file ends within it."""
        while True:
            try:
                end = json.JSONDecoder().raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                near_end = len(self._text) - error.pos <= _LONGEST_WORD
                may_go_on = near_end or error.msg.startswith("Unterminated")
                is_last = "}" not in self._text[error.pos :]
                if (may_go_on or is_last) and self._read_more():
                    while self._is_unfinished() and self._read_more():
                        pass
                    continue
                self._advance(error.pos)
                if is_last:
                    return None
                raise self._not_json(error.msg) from None
            except (ValueError, RecursionError) as error:
                raise self._not_json(str(error)) from None
            value = self._text[self._at : end]
            self._advance(end)
            self._blanks = 0
            return value

    def _is_unfinished(self) -> bool:
        """Return True if the value goes on beyond `_text`. Decoding would build all that it has."""
        try:
            text = self._text[self._at :].encode(errors="surrogateescape")
            msgspec.json.decode(text, type=msgspec.Raw)
        except (ValueError, RecursionError) as error:
            return "truncated" in str(error)
        return False

    def _not_json(self, cause: str) -> NotJson:
        return NotJson(f"{self._file.name}, line {self._line}: not JSON ({cause})")

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._blanks += to - self._at
        self._at = to

    def _read_more(self) -> bool:
        """At least double the unused text, so that decoding a long value again stays linear."""
        unused = len(self._text) - self._at
        if self._blanks + unused > MAX_VALUE_BYTES:
            limit = f"{MAX_VALUE_BYTES >> 20} MiB"
            raise BadInput(
                f"{self._file.name}, line {self._line}: no value ends within the limit of {limit}"
            )
        pieces, size = [], 0
        for piece in self._pieces:
            pieces.append(piece)
            size += len(piece)
            if size > min(unused, MAX_VALUE_BYTES - unused):
                break
        if size:
            self._text, self._at = "".join([self._text[self._at :], *pieces]), 0
        return size > 0
