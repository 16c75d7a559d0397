"""Facts as a JSON array, or as objects spread over lines in the way that `jq` prints them."""

import json
import re
from collections.abc import Iterator

from rota_events.log.formats.jsonl import JsonLines, NotJson
from rota_events.log.formats.log_input import Block, LogInput

_START = re.compile(rb"\s*(\[[\s,]*([{\]]|$)|\{[ \t]*\n)")
_BETWEEN_VALUES = re.compile(r"[\s,]*")


class JsonArray(JsonLines):
    """Reads the whole file into memory, and then each value as if it were a line."""

    @staticmethod
    def sniff(file: LogInput) -> bool:
        return bool(_START.match(file.first_block()))

    def blocks(self) -> Iterator[Block]:
        return _one_value_a_block(self.file)


def _one_value_a_block(file: LogInput) -> Iterator[Block]:
    """Yield each value on one line, with the number of the line on which it began."""
    name, line = file.name, 1
    data = b"".join(block.data for block in file.blocks())
    text = data.decode(errors="surrogateescape").rstrip()
    decode = json.JSONDecoder().raw_decode
    position = counted = 0
    in_array = False
    while (between := _BETWEEN_VALUES.match(text, position)) and between.end() < len(text):
        position = between.end()
        if text[position] == "[]"[in_array]:
            in_array, position = not in_array, position + 1
            continue
        line += text.count("\n", counted, position)
        counted = position
        try:
            position = decode(text, position)[1]
        except (ValueError, RecursionError) as error:
            place = getattr(error, "pos", position)
            line += text.count("\n", position, place)
            if "}" in text[place:] or not isinstance(error, json.JSONDecodeError):
                cause = getattr(error, "msg", error)
                raise NotJson(f"{name}, line {line}: not JSON ({cause})") from None
            in_array = True
            break
        value = text[counted:position].replace("\n", " ")
        yield Block(line, value.encode(errors="surrogateescape") + b"\n")
    if in_array:
        file.warn(f"{name}, line {line}: the file is cut short; using what came before")
