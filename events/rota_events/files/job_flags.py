"""Turns the words of `rota submit` into a job. It needs nothing of the command line's library."""

import os
import shlex
from collections.abc import Mapping, Sequence

from rota_events.errors import BadInput
from rota_events.files.document_node import DocumentNode
from rota_events.files.flags import Flag, amount_flags, as_list, as_mapping, given, pairs
from rota_events.files.jobs import job_from
from rota_events.files.remarks import Note, once_each, remark_on, warn
from rota_events.model.spec import MAX_NAME_LENGTH, JobSpec

JobFields = dict[str, DocumentNode]
"""A job's fields, by their keys in a jobs file."""


def fields_from_flags(
    single: Mapping[str, str | None], repeated: Mapping[str, Sequence[str] | None]
) -> JobFields:
    """Return the fields that the flags set. A flag is named without dashes, as `time_limit`.

    `single` has the flags that take one value, and `repeated` those that may be given several
    times. A flag that is not named below sets the field of its own name.
    """
    texts = dict(single)
    lists = {name: list(words or ()) for name, words in repeated.items()}
    cpu, memory, gpu, lines = (texts.pop(name, None) for name in ("cpu", "memory", "gpu", "lines"))
    variables = [_with_value(each) for each in lists.pop("env", ())]
    fields = given(texts) | {
        "resources": amount_flags(cpu, memory, gpu, lists.pop("resource", None)),
        "env": as_mapping("--env", pairs("--env", variables)),
        "labels": as_mapping("--label", pairs("--label", lists.pop("label", None))),
        "mounts": as_list("--mount", lists.pop("mount", [])),
    }
    for name, words in lists.items():
        if name.startswith("after"):
            words = [job for each in words for job in each.split(",")]
        fields[name] = as_list(f"--{name.replace('_', '-')}", words)
    if lines is not None:
        if "array" in fields:
            raise BadInput("give --array or --lines, not both")
        fields["array"] = as_mapping("--lines", given({"lines": lines}))
    return {field: value for field, value in fields.items() if value.value not in ([], {})}


def _with_value(variable: str) -> str:
    """Return `--env`'s NAME=VALUE, taking the value from this environment if none is given."""
    if "=" in variable:
        return variable
    if variable not in os.environ:
        raise BadInput(f"--env: {variable!r} is not set here; give it as NAME=VALUE")
    return f"{variable}={os.environ[variable]}"


def job_from_flags(words: list[str], fields: JobFields, note: Note = warn) -> JobSpec:
    """Return the job that a command's words and the flags' fields describe, without checking it.

    With a `script`, the words are its arguments. `note` is as for `read_jobs`.
    """
    if script := fields.get("script"):
        fields = {key: value for key, value in fields.items() if key != "command"}
        fields["script"] = as_list(script.source, [*script.texts(), *words])
    else:
        fields = _command_and_name(words) | fields
    note = once_each(note)
    spec = job_from(as_mapping("submit", fields), note=note)
    remark_on([spec], note)
    return spec


def _command_and_name(words: list[str]) -> JobFields:
    if not "".join(words).strip():
        raise BadInput("give a command after --, a script with --script, or a jobs file with -f")
    if len(words) == 1 and _is_jobs_file(words[0]):
        raise BadInput(
            f"{words[0]} is not a program; to submit it as a jobs file, use -f "
            f"{shlex.quote(words[0])}"
        )
    # A lone word such as 'sort a | uniq' is meant for the shell, unless it names a program.
    lone = len(words) == 1 and not os.path.isfile(words[0])
    for_shell = lone and shlex.quote(words[0]) != words[0]
    program = os.path.basename(words[0].split()[0] if for_shell else words[0])
    defaults = given({"name": program[:MAX_NAME_LENGTH] or None})
    defaults["command"] = Flag("COMMAND", words[0]) if for_shell else as_list("COMMAND", words)
    return defaults


def _is_jobs_file(word: str) -> bool:
    named_like_one = word.endswith((".yaml", ".yml", ".json"))
    return named_like_one and os.path.isfile(word) and not os.access(word, os.X_OK)
