"""Writes a command's result to `-o FILE`. An earlier result may be replaced, but never a log."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from rota_events.errors import BadInput
from rota_events.log.sqlite.database import is_database

Output = Annotated[
    str,
    typer.Option(
        "--output", "-o", metavar="FILE", help="The file to write, or - for standard output."
    ),
]


def refuse_to_overwrite(output: str, log: str | Sequence[str] | None) -> None:
    """Raise BadInput if the output file is a log.

    Call this before the work, so that the user learns of the mistake at once.
    """
    path = Path(output)
    try:
        if output == "-" or not path.is_file():
            return
        logs = [log] if isinstance(log, str) else log or ()
        if is_database(path) or any(Path(each).exists() and path.samefile(each) for each in logs):
            raise BadInput(f"{output} is a log, and will not be overwritten: give -o another file")
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}") from None


def save(output: str, data: bytes) -> None:
    if output == "-":
        sys.stdout.buffer.write(data)
        return
    try:
        Path(output).write_bytes(data)
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}") from None
