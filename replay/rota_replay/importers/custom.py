"""Runs a user's own reader: a Python file that defines `read(line, log)`."""

import runpy
from collections.abc import Iterator
from pathlib import Path

import msgspec

from rota_events.errors import BadInput
from rota_events.facts import Fact
from rota_replay.check.custom import describe_error
from rota_replay.importers.lines import Line, json_object, text_lines
from rota_replay.importers.reader import Files, Reader
from rota_replay.importers.translator import Translator


class CustomReader(Reader):
    """Gives the function each line of the files, in the order in which those were named.

    The file is run afresh for each pass, so what the function remembers lasts for one pass.
    """

    def __init__(self, path: Path, files: Files, log: Translator) -> None:
        super().__init__(files, log)
        self._path = path
        try:
            function = runpy.run_path(str(path)).get("read")
        except Exception as error:
            raise BadInput(describe_error(error, str(path))) from error
        if not callable(function):
            raise BadInput(f"{path} defines no reader: write a function `read(line, log)`")
        self._function = function

    def lines(self) -> Iterator[Line]:
        for file in self.files["custom"]:
            for line in text_lines(file):
                line.fields = json_object(line.text)
                yield line

    def read(self, line: Line) -> None:
        done = len(self.log.entries)
        try:
            result = self._function(line, self.log)
            for fact in [result] if isinstance(result, Fact) else result or ():
                if not isinstance(fact, Fact):
                    raise TypeError(f"`read` gave {fact!r:.60}, which is not a fact")
                self.log.emit(fact)
            for entry in self.log.entries[done:]:  # A number for an id would fail far from here.
                msgspec.convert(msgspec.to_builtins(entry.fact), type(entry.fact))
        except Exception as error:
            if isinstance(error, KeyError) and not line.fields and len(self.log.entries) == done:
                return  # A reader of JSON has met a line that is not JSON, which is unknown.
            place = describe_error(error, str(self._path))
            raise BadInput(f"the reader failed at {line.citation().place}: {place}") from error
