"""Printing results. Users' text stays text: it can neither colour nor rewrite the terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


def plain(text: object) -> str:
    """With control characters spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def print_note(text: str) -> None:
    print("rota:", *map(plain, text.splitlines()), file=sys.stderr)


def print_note_if_able(text: str) -> None:
    """For a command that has work to finish though its terminal has gone away."""
    with suppress(OSError):
        print_note(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in table) for column in range(len(header))]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, int], None]]:
    """Gives a function to call with how many jobs have ended, have failed, and there are."""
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
