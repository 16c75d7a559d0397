"""Cuts `sacct` output into named cells, however it was printed.

`sacct` quotes nothing, so a delimiter in a job's name or command line makes extra cells, and a
newline there makes extra lines. Both go back into their column. The shapes of ids, times and counts
tell where that column ends. The commas in a list of resources or a range of nodes are told by their
shape too.
Quotes appear only once a spreadsheet has saved the file.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator

from rota_events.errors import BadInput

USUAL_DELIMITERS = ("|", "\t", ";", ",")
HEADER_NAMES = {"jobid", "jobidraw", "submit", "elapsed", "elapsedraw"}
HEADER_WITHIN_LINES = 20
MAX_CELLS = 2_000
"""A row that is still not whole with this many cells is given up."""
COMMA_OUTSIDE_RANGE = re.compile(r",(?![\d,%-]*\])")
RESOURCE = re.compile(r"(billing|cpu|energy|mem|node|pages|vmem|\w+/[^=]+)=")
FREE_TEXT = {
    *("jobname", "submitline", "workdir", "constraints", "extra", "container", "wckey"),
    *("comment", "admincomment", "systemcomment", "stdin", "stdout", "stderr"),
}
"""The columns that hold whatever somebody typed. None of them is read."""
_TIME = r"\d{4}[-/]\d\d[-/]\d\d.*|\d{9,}|Unknown|None"
_COUNT = r"[\d.]*K?"
SHAPES = {
    column: re.compile(shape, re.I)
    for columns, shape in {
        ("jobid", "jobidraw"): r"\d+([_+.]\S*)?",
        ("submit", "eligible", "start", "end"): _TIME,
        ("elapsed", "timelimit"): r"[\d:.-]*|unlimited|partition\S*|invalid",
        ("timelimitraw",): r"\d*|unlimited|partition\S*|invalid",
        ("elapsedraw", "reqcpus", "ncpus", "alloccpus"): _COUNT,
        ("user",): r"\S*",
        ("state",): r"(?-i:[A-Z_+]+)( by\W.*)?",
    }.items()
    for column in columns
}

Split = Callable[[str], list[str]]


class Table:
    """The lines of `sacct` output, and how to split them.

    `columns` are in lower case. `first` is the index of the first line after any header.
    """

    def __init__(self, columns: list[str], lines: list[str], first: int, split: Split) -> None:
        self.columns = columns
        self._lines, self._first, self._split = lines, first, split
        self._free = [index for index, column in enumerate(columns) if column in FREE_TEXT]
        self._likeliest_free = sorted(self._free, key=lambda index: columns[index] != "submitline")

    def rows(self) -> Iterator[tuple[int, dict[str, str] | None]]:
        """Yield each row's first line number and its cells, or None if they fit no columns."""
        for number, cells in self._joined_rows():
            if any(cell.strip("-") for cell in cells) and not self._is_header(cells):
                yield number, self._name(cells)

    def _cells(self, line: str) -> list[str]:
        return [cell.strip().strip('"') for cell in self._split(line)]

    def _joined_rows(self) -> Iterator[tuple[int, list[str]]]:
        start = self._first
        row: list[str] = []
        for number, line in enumerate(self._lines[self._first :], self._first + 1):
            cells = self._cells(line)
            if self._continues(row, cells):
                row += cells[1:]
            else:
                yield start, row
                start, row = number, cells if line.strip() else []
        yield start, row

    def _continues(self, row: list[str], cells: list[str]) -> bool:
        """Whether a line with these cells is the rest of a row that broke off in free text."""
        if not self._free or not self._free[0] < len(row) <= MAX_CELLS:
            return False
        if self._is_header(cells) or self._is_header(row):
            return False
        if len(row) < len(self.columns):
            return len(row) == 1 or not self._has_all_columns(cells)
        if len(cells) >= len(self.columns):  # It is a row itself, though perhaps a damaged one.
            return not (
                self._has_all_columns(cells) or self._has_all_columns(row)
            ) and self._has_all_columns(row + cells[1:])
        if self._has_all_columns(row):
            return self.columns[-1] in FREE_TEXT and not self._begins_row(cells)
        begins_with_id = {"jobid", "jobidraw"} & set(self.columns[: self._free[0]])
        return not (begins_with_id and self._begins_row(cells))

    def _is_header(self, cells: list[str]) -> bool:
        return _names(cells[:1]) == self.columns[:1] and _names(cells) == self.columns

    def _begins_row(self, cells: list[str]) -> bool:
        before = self._free[0]
        return len(cells) > before and has_shapes(zip(self.columns[:before], cells, strict=False))

    def _has_all_columns(self, cells: list[str]) -> bool:
        named = self._name(cells)
        return named is not None and has_shapes(named.items())

    def _name(self, cells: list[str]) -> dict[str, str] | None:
        """Give each column its cell, putting extra cells back into the free text that made them."""
        count = len(cells)
        while count > len(self.columns) and not cells[count - 1]:
            count -= 1
        width = len(self.columns)
        if count < width or not self._free:
            return dict(zip(self.columns, cells, strict=False)) if count == width else None
        if len(cells) == width:
            return dict(zip(self.columns, cells, strict=True))
        # An empty cell at the end is a closing delimiter or an empty column, and may be both.
        ways = [
            dict(zip(self.columns, cells[: free + 1] + cells[free + 1 + extra :], strict=False))
            for extra in range(count - width, min(count + 2, len(cells)) - width + 1)
            for free in self._likeliest_free
        ]
        return next((way for way in ways if has_shapes(way.items())), ways[0])


class FixedWidthTable(Table):
    """The table that `sacct` prints by default. A newline in it takes up one character's place."""

    def __init__(self, lines: list[str], header: int, spans: list[tuple[int, int]]) -> None:
        def split(line: str) -> list[str]:
            return [line[start:end] for start, end in spans]

        super().__init__(_names(split(lines[header])), lines, header + 1, split)
        self._free_spans = [range(*spans[index]) for index in self._free]

    def _joined_rows(self) -> Iterator[tuple[int, list[str]]]:
        start, row = self._first, ""
        for number, line in enumerate(self._lines[self._first :], self._first + 1):
            broke_off = row and any(len(row) in span for span in self._free_spans)
            if broke_off and not self._has_all_columns(self._cells(line)):
                row += f" {line}"
            else:
                yield start, self._cells(row)
                start, row = number, line
        yield start, self._cells(row)


def has_shapes(cells: Iterable[tuple[str, str]]) -> bool:
    """Whether each cell, given after its column, looks like what `sacct` prints there."""
    return all(SHAPES[column].fullmatch(cell) for column, cell in cells if column in SHAPES)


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
    # With no header, the second line of a command such as `./submit all` may look like one.
    if header is None or (fields and not re.search("job.?id", lines[header], re.I)):
        return _table_without_header(source, lines, fields, delimiter)
    below = lines[header + 1] if header + 1 < len(lines) else ""
    if re.fullmatch(r"-[- ]*", below):
        spans = [found.span() for found in re.finditer("-+", below)]
        return FixedWidthTable(lines, header, spans)
    if delimiter not in lines[header]:
        raise BadInput(f"{source}:{header + 1}: the header has no {delimiter!r}; omit --delimiter")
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
        rows = Table(columns, sample, 0, _by_delimiter(candidate)).rows()
        return sum(cells is not None and has_shapes(cells.items()) for _, cells in rows) + sum(
            len(columns) in (len(cells), len(cells) - (not cells[-1]))
            for cells in map(_by_delimiter(candidate), sample)
        )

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
