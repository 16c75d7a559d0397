"""Prints the results of the commands that copy or verify a log."""

import sys
from collections.abc import Iterable
from pathlib import Path

from rota.cli.support.output import plain, print_json
from rota_events.errors import BadInput
from rota_events.log.chain import Head


def print_lines(lines: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(lines)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInput(
            f"the output is incomplete, because it could not be written: {error.strerror}"
        ) from None


def size_fields(head: Head) -> dict[str, object]:
    return {"records": head.number, "facts": head.seq, "hash": head.hash}


def describe_size(head: Head) -> str:
    return f"{head.number:,} records, {head.seq:,} facts"


def print_result(json: bool, fields: dict[str, object], *lines: str) -> None:
    if json:
        print_json(fields)
    else:
        print(*map(plain, lines), sep="\n")


def print_written(json: bool, file: Path, head: Head) -> None:
    print_result(json, {"file": plain(file), **size_fields(head)}, f"{file}: {describe_size(head)}")
