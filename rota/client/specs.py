"""Makes a `JobSpec` of Python values, with the code that reads a jobs file.

Each value is presented as the text that a person would have typed. So a keyword argument exists,
and means the same, for every field of the file.
"""

import os
import signal
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from numbers import Real
from typing import Any

import msgspec
from msgspec.structs import replace

from rota.client.session import as_plain_text
from rota_events.errors import BadInput, did_you_mean
from rota_events.files.document_node import DocumentNode
from rota_events.files.flags import Flag, as_mapping
from rota_events.files.job_flags import job_from_flags
from rota_events.files.jobs import CHANGE_FIELDS, JOB_FIELDS
from rota_events.files.units import STORED_AS, CompleteResources, job_resources
from rota_events.model.spec import ArraySpec, JobSpec

MAX_DEPTH = 4

Command = str | os.PathLike[str] | Iterable[object]


def job_spec(command: Command | None = None, **options: object) -> JobSpec:
    """Return the spec of a job that is described in the words of `rota submit`.

    A `command` that is a string runs in `sh`, and a list runs without a shell. The options are the
    fields of a jobs file, and `cpu`, `memory`, `gpu` and `lines`. Their values are written as in
    the file, or as the Python values that stand for them, such as `time_limit=timedelta(hours=2)`
    and `array=range(100)`. None counts as left out. Raises `BadInput` for any other word or value.
    """
    if isinstance(command, os.PathLike):
        command = [command]
    fields = _fields({"command": command, **options})
    words = fields["command"].texts() if "command" in fields else []
    if not words and "script" not in fields:
        raise BadInput("a job needs a command")
    return job_from_flags(words, fields)


def job_changes(options: Mapping[str, object]) -> dict[str, Any]:
    """Return the fields of an `Update` or a `Retry`, from options like those of `job_spec`."""
    known = [*STORED_AS, *CHANGE_FIELDS]
    for word in options:
        if word not in known:
            raise BadInput(f"{word[:80]!r} cannot be changed, but these can: {', '.join(known)}")
    return as_mapping("the changes", _fields(options)).fields(CHANGE_FIELDS)


def _fields(options: Mapping[str, object]) -> dict[str, DocumentNode]:
    """Return the options as the fields of a jobs file."""
    fields: dict[str, DocumentNode] = {}
    amounts: list[tuple[DocumentNode, DocumentNode]] = []
    for word, value in options.items():
        field = _field_of(word)
        if value is None:
            continue
        if field == "resources":
            amounts += _node(word, {word: value} if word in STORED_AS else value).pairs()
        elif field in fields:
            raise BadInput(f"give {fields[field].source} or {word}, not both")
        else:
            fields[field] = _node(word, {word: value} if word == "lines" else value)
    if amounts:
        # Keyed by position, so that the file's reader notices a resource that is named twice.
        fields["resources"] = Flag("resources", {str(n): pair for n, pair in enumerate(amounts)})
    return fields


def option_names() -> list[str]:
    """Return the names of the options of `job_spec`."""
    return [*STORED_AS, "lines", *(name for name in JOB_FIELDS if name != "command")]


def check_single(options: Iterable[str], runner: str) -> None:
    """Raise BadInput if an option would replace or multiply the command that `runner` gives."""
    for word in options:
        if word in ("command", "script", "array", "lines", "count"):
            raise BadInput(f"{runner} runs its own command once in each job, so takes no `{word}`")


def _field_of(word: str) -> str:
    """Return the field that an option sets. A repeated flag has its field's name less the s."""
    if word in STORED_AS:
        return "resources"
    for field in ("array" if word == "lines" else word, f"{word}s"):
        if field in JOB_FIELDS:
            return field
    hint = did_you_mean(word[:80], option_names()) or f" (known: {', '.join(option_names())})"
    raise BadInput(f"a job has no option {word[:80]!r}{hint}")


def _node(word: str, value: object, depth: int = 0) -> DocumentNode:
    if depth > MAX_DEPTH:
        raise BadInput(f"{word}: nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, range) and word == "array":
        rising = value if value.step > 0 else value[::-1]
        return Flag(word, f"{rising[0]}-{rising[-1]}:{rising.step}" if value else [])
    if isinstance(value, Mapping):
        keys = {_text(word, key): each for key, each in value.items()}
        return as_mapping(word, {key: _node(word, each, depth + 1) for key, each in keys.items()})
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return Flag(word, [_node(word, each, depth + 1) for each in value])
    return Flag(word, _text(word, value))


def _text(word: str, value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, signal.Signals):
        return value.name
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | Real):
        return str(value)
    raise BadInput(f"{word}: expected text or a number, not {type(value).__name__}")


def as_meant(jobs: JobSpec | Iterable[JobSpec]) -> list[JobSpec]:
    """Return specs that a program made, with `resources` and `array` read as a jobs file would.

    A `JobSpec` does not check what it is made of, so this raises `BadInput` for any other field
    whose value has the wrong type or is out of bounds.
    """
    listed = isinstance(jobs, Iterable) and not isinstance(jobs, str | Mapping)
    return [_as_meant(spec) for spec in (jobs if listed else [jobs])]  # type: ignore[union-attr]


def _as_meant(spec: object) -> JobSpec:
    if not isinstance(spec, JobSpec):
        raise BadInput(f"expected a JobSpec, not {type(spec).__name__}; `rota.job_spec` makes one")
    try:
        if not (spec.array is None or isinstance(spec.array, ArraySpec)):
            read = job_spec("-", array=spec.array)
            spec = replace(spec, array=read.array, throttle=read.throttle or spec.throttle)
        if not isinstance(spec.resources, CompleteResources):
            spec = replace(spec, resources=_resources(spec))
        plain = msgspec.to_builtins(spec, builtin_types=[bytes], enc_hook=as_plain_text)
        return msgspec.convert(plain, JobSpec)
    except (BadInput, TypeError, msgspec.ValidationError) as error:
        raise BadInput(f"{f'job {spec.name!r}' if spec.name else 'the job'}: {error}") from None


def _resources(spec: JobSpec) -> dict[str, int]:
    amounts = _node("resources", spec.resources).amounts()
    # A spec that has been submitted before already has its core, unless it asked for none.
    as_it_is = spec.inherited is not None or spec.fake is not None or not amounts
    return amounts if as_it_is else job_resources(amounts)
