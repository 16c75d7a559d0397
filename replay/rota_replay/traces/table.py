"""Cuts `sacct` output into named cells, however it was printed.

`sacct` quotes nothing, so a delimiter in a job's name makes extra cells: they go back into the
name. So do the commas in a list of resources or a range of nodes, which are told by their shape.
Quotes appear only once a spreadsheet has saved the file.
"""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rota_events.errors import BadInput

USUAL_DELIMITERS = ("|", "\t", ";", ",")
HEADER_NAMES = {"jobid", "jobidraw", "submit", "elapsed", "elapsedraw"}
HEADER_WITHIN_LINES = 20
COMMA_OUTSIDE_RANGE = re.compile(r",(?![\d,%-]*\])")
RESOURCE = re.compile(r"(billing|cpu|energy|mem|node|pages|vmem|\w+/[^=]+)=")

Split = Callable[[str], list[str]]


@dataclass
class Table:
    """The lines of `sacct` output, and how to split them.

    `columns` are in lower case. `first` is the index of the first line after any header.
    """

    columns: list[str]
    lines: list[str]
    first: int
    split: Split

    def rows(self) -> Iterator[tuple[int, dict[str, str] | None]]:
        """Yield each line's number and its cells, or None if they do not match the columns."""
        for number, line in enumerate(self.lines[self.first :], self.first + 1):
            cells = [cell.strip() for cell in self.split(line)]
            if any(cell.strip("-") for cell in cells) and _names(cells) != self.columns:
                yield number, self._name(cells)

    def _name(self, cells: list[str]) -> dict[str, str] | None:
        while len(cells) > len(self.columns) and not cells[-1]:
            cells.pop()
        extra = len(cells) - len(self.columns)
        if extra > 0 and "jobname" in self.columns:
            name = self.columns.index("jobname")
            del cells[name + 1 : name + 1 + extra]
        elif extra:
            return None
        return dict(zip(self.columns, cells, strict=True))


def header_line(lines: list[str]) -> int | None:
    """Return the index of the header, looking past any title or pasted command."""
    for index, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        words = set(re.findall(r"[a-z]+", line.lower()))
        if len(words) > 1 and words & HEADER_NAMES and not re.search(r"\d|: |sacct", line):
            return index
    return None


def read_table(source: str, lines: list[str], fields: str, delimiter: str) -> Table:
    delimiter = delimiter.replace("\\t", "\t")
    header = header_line(lines)
    if header is None:
        return _table_without_header(source, lines, fields, delimiter)
    below = lines[header + 1] if header + 1 < len(lines) else ""
    if re.fullmatch(r"-[- ]*", below):
        split = _by_position(below)
    elif delimiter not in lines[header]:
        raise BadInput(f"{source}:{header + 1}: the header has no {delimiter!r}; omit --delimiter")
    else:
        split = _by_delimiter(delimiter or _delimiter_in_header(lines[header]))
    return Table(_names(split(lines[header])), lines, header + 1, split)


def _table_without_header(source: str, lines: list[str], fields: str, delimiter: str) -> Table:
    if not fields:
        raise BadInput(
            f"{source}: this looks like sacct output with no header; name its columns in order, "
            "as with --fields JobID,User,Submit,Elapsed,ReqCPUS,Timelimit,State"
        )
    columns = _names(re.split(r"[,|\s]+", re.sub(r"%-?\d*", "", fields).strip(", ")))
    sample = [line for line in lines[:200] if line.strip()]

    def fitting(candidate: str) -> int:
        rows = map(_by_delimiter(candidate), sample)
        return sum(len(columns) in (len(cells), len(cells) - (not cells[-1])) for cells in rows)

    first_marks = re.findall(r"[^\w\s\".:+\[\]-]+", "".join(sample[:1]))[:1]
    best = delimiter or max([*first_marks, *USUAL_DELIMITERS], key=fitting)
    if sample and not fitting(best):
        found = len(sample[0].split(best))
        raise BadInput(f"{source}: --fields names {len(columns)} columns, but a row has {found}")
    return Table(columns, lines, 0, _by_delimiter(best))


def _names(cells: list[str]) -> list[str]:
    names = [re.sub(r"[\s_]", "", cell).lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _delimiter_in_header(header: str) -> str:
    between = re.findall(r"[^\w\" ]+", header)
    return min(between, key=len) if between else " "


def _by_delimiter(delimiter: str) -> Split:
    def split(line: str) -> list[str]:
        if '"' in line and len(delimiter) == 1:
            try:
                return next(csv.reader([line], delimiter=delimiter, strict=True))
            except csv.Error:
                pass  # a stray quote in a job's name
        return _by_commas(line) if delimiter == "," else line.split(delimiter)

    return split


def _by_commas(line: str) -> list[str]:
    """Split at commas, keeping each list of resources in one cell.

    A resource that is named again begins the next list.
    """
    cells: list[str] = []
    listed: set[str] = set()
    for part in COMMA_OUTSIDE_RANGE.split(line):
        found = RESOURCE.match(part)
        if found and listed and found[1] not in listed:
            cells[-1] += f",{part}"
            listed.add(found[1])
        else:
            cells.append(part)
            listed = {found[1]} if found else set()
    return cells


def _by_position(dashes: str) -> Split:
    spans = [found.span() for found in re.finditer("-+", dashes)]
    return lambda line: [line[start:end] for start, end in spans]
