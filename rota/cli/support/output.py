"""Prints results, notes, tables and progress.

Users' text stays text: it can neither colour nor rewrite the terminal.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


def plain(text: object) -> str:
    """Return the text with its control characters written as escapes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def print_note(text: str) -> None:
    """Print a remark on standard error, as one line."""
    print("rota:", *map(plain, text.splitlines()), file=sys.stderr)


def print_note_if_able(text: str) -> None:
    """Print a note, and ignore a failure to write it.

    This is for a command that must finish its work even if its terminal has gone away.
    """
    with suppress(OSError):
        print_note(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in table) for column in range(len(header))]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, int], None]]:
    """Draw a progress bar on standard error, if that is a terminal.

    Yields a function that takes how many items have ended, how many have failed, and the total.
    """
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", "red"),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)

        def show(ended: int, failed: int, total: int) -> None:
            remark = f"{failed} failed" if failed else ""
            bar.update(task, completed=ended, total=total, description=remark)

        yield show
