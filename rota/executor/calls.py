"""Writes and reads the files of a call. As a program, it makes the call in the file that is named.

Each file is two pickles. The first holds only built-in values, so that it can be read even if the
second cannot. Every job imports this module, so it imports nothing else of Rota.
"""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle


def write_call(path: Path, call: Callable[[], object]) -> None:
    """Store the call, with the version of Python and the folders of the caller's own modules."""
    installed = (Path(sys.prefix), Path(sys.base_prefix))
    folders = [Path(each).absolute() for each in sys.path]
    own = [str(each) for each in folders if not any(map(each.is_relative_to, installed))]
    _write(path, (_python_version(), own), call)


def outcome_path(call: Path, attempt: int) -> Path:
    """Return where an attempt leaves its outcome. An earlier one's is never taken for it."""
    return call.with_suffix(f".outcome-{attempt}")


def read_outcome(path: Path, job: str) -> tuple[Any, BaseException | None]:
    """Return what the call returned and None, or None and an exception.

    That is the exception that the call raised, or the one that unpickling raises. It has the job's
    traceback as a note. Raises OSError if the file cannot be opened.
    """
    with path.open("rb") as file:
        trace = ""
        try:
            trace = pickle.load(file)
            value = pickle.load(file)
        except Exception as error:
            error.add_note(f"The outcome of Rota job {job} cannot be unpickled.\n{trace}".strip())
            return None, error
    if not trace:
        return value, None
    value.add_note(f"It was raised in Rota job {job}:\n{trace}".strip())
    return None, value


def _python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _write(path: Path, heading: object, body: object) -> None:
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            pickle.dump(heading, file)
            cloudpickle.dump(body, file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _make_call(path: Path) -> int:
    if not path.exists():
        sys.exit(f"{path} is not on this node: give `rota.Executor` a `folder` that is shared")
    outcome = outcome_path(path, int(os.environ["ROTA_ATTEMPT"]))
    try:
        with path.open("rb") as file:
            version, folders = pickle.load(file)
            if version != _python_version():
                raise RuntimeError(f"the call needs Python {version}, not {_python_version()}")
            sys.path[:0] = folders
            call = pickle.load(file)
        _write(outcome, "", call())
    except BaseException as error:
        trace = traceback.format_exc()
        print(trace, end="", file=sys.stderr)
        try:
            _write(outcome, trace, error)
        except Exception as why:
            _write(outcome, trace, RuntimeError(f"{error!r}, which cannot be pickled: {why}"))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_make_call(Path(sys.argv[1])))
