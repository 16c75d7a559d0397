"""Reading a jobs file, and the fields of one job, which flags and scenarios share."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from rota_events.errors import BadInput
from rota_events.files.begin import check_begin
from rota_events.files.document_node import DocumentNode, Fields
from rota_events.files.remarks import Note, once_each, remark_on, warn
from rota_events.files.text import read_lines
from rota_events.files.units import job_resources, parse_array, parse_integer, parse_signal
from rota_events.model.spec import (
    MAX_ARRAY_TASKS,
    MAX_GANG_MEMBERS,
    MAX_RETRIES,
    ArraySpec,
    Fake,
    JobSpec,
    OnDisconnect,
    Terminal,
)
from rota_events.model.validation import MAX_SUBMISSION_BYTES, Invalid, check_jobs


def _array(node: DocumentNode) -> ArraySpec:
    if node.is_mapping:
        return _lines(node.fields({"lines": ("lines", lambda value: value)}, ["lines"])["lines"])
    if not node.is_list:
        return ArraySpec(ranges=node.parsed(lambda text: parse_array(text.partition("%")[0])))
    parts = node.items()
    return ArraySpec(ranges=sorted(each for part in parts for each in part.parsed(parse_array)))


def _with_throttle(node: DocumentNode, fields: dict[str, Any]) -> dict[str, Any]:
    """Return a job's fields with the `throttle` that follows a `%` in its `array`, if any does."""
    array = node.get("array") if "array" in fields else None
    if array is None or not isinstance(array.value, str) or "%" not in array.value:
        return fields
    if "throttle" in fields:
        raise array.error("give the throttle once: after `%`, or as `throttle`")
    most = array.parsed(lambda text: parse_integer(text.partition("%")[2], 1, MAX_ARRAY_TASKS))
    return fields | {"throttle": most}


def _lines(node: DocumentNode) -> ArraySpec:
    if node.is_list:
        return _array_of_lines(node.texts())
    return node.parsed(lambda path: _array_of_lines(read_lines(os.path.expanduser(path))))


def _array_of_lines(lines: list[str]) -> ArraySpec:
    return ArraySpec(ranges=[(0, len(lines) - 1, 1)] if lines else [], lines=lines)


JOB_FIELDS: Fields = {
    "name": ("name", DocumentNode.name),
    "command": ("command", DocumentNode.text_or_texts),
    "resources": ("resources", lambda node: job_resources(node.amounts())),
    "queue": ("queue", DocumentNode.name),
    "priority": ("priority", DocumentNode.priority),
    "count": ("count", lambda node: node.integer(1, MAX_GANG_MEMBERS)),
    "array": ("array", _array),
    "after": ("after", DocumentNode.texts),
    "retries": ("retries", lambda node: node.integer(0, MAX_RETRIES)),
    "backoff": ("backoff_us", DocumentNode.duration),
    "time_limit": ("time_limit_us", DocumentNode.duration),
    "grace": ("grace_us", DocumentNode.duration),
    "env": ("env", DocumentNode.text_mapping),
    "cwd": ("cwd", DocumentNode.text),
    "image": ("image", DocumentNode.text),
    "mounts": ("mounts", DocumentNode.texts),
    "labels": ("labels", DocumentNode.text_mapping),
    "node": ("node", DocumentNode.name),
    "preemptible": ("preemptible", DocumentNode.boolean),
    "on_disconnect": ("on_disconnect", lambda node: node.choice(get_args(OnDisconnect))),
    "after_any": ("after_any", DocumentNode.texts),
    "after_failed": ("after_failed", DocumentNode.texts),
    "after_each": ("after_each", DocumentNode.texts),
    "throttle": ("throttle", lambda node: node.integer(1, MAX_ARRAY_TASKS)),
    "begin": ("begin", lambda node: node.parsed(check_begin)),
    "hold": ("hold", DocumentNode.boolean),
    "signal": ("signal", lambda node: node.parsed(parse_signal)),
    "requeue_on": ("requeue_on", lambda node: node.integer(1, 255)),
    "max_requeues": ("max_requeues", lambda node: node.integer(0, MAX_RETRIES)),
    "notify": ("notify", DocumentNode.text),
    "one_per_node": ("one_per_node", DocumentNode.boolean),
    "script": ("script", lambda node: "".join(node.texts()[:1])),
    "output": ("output", DocumentNode.text),
    "error": ("error", DocumentNode.text),
    "append_output": ("append_output", DocumentNode.boolean),
    "env_file": ("env_file", DocumentNode.text),
}
CHANGE_FIELDS: Fields = {
    "resources": ("resources", DocumentNode.amounts),
    "time_limit": JOB_FIELDS["time_limit"],
    "retries": JOB_FIELDS["retries"],
}
"""What `rota update` and `rota retry` can change. No core is added to these resources."""
FAKE_FIELDS: Fields = {
    "duration": ("duration_us", DocumentNode.duration),
    "exit_code": ("exit_code", lambda node: node.integer(0, 255)),
    "start_delay": ("start_delay_us", DocumentNode.duration),
    "stop_delay": ("stop_delay_us", DocumentNode.duration),
    "bad_command": ("bad_command", DocumentNode.boolean),
    "checkpoints": ("checkpoints", lambda node: node.integer(0, MAX_RETRIES)),
}
_FAKE_JOB_FIELDS: Fields = {
    **JOB_FIELDS,
    **FAKE_FIELDS,
    "terminal": ("terminal", lambda node: Terminal() if node.boolean() else None),
}


def job_from(
    node: DocumentNode, *, fake: bool = False, ignored: Collection[str] = (), note: Note = warn
) -> JobSpec:
    """Read one job as it is written, without checking it. `fake` admits a test job's fields."""
    if not fake:
        for resource in ("cpu", "memory", "gpu"):
            if misplaced := node.get(resource):
                raise misplaced.error(f"`{resource}` belongs in `resources: {{{resource}: ...}}`")
        fields = _with_throttle(node, node.fields(JOB_FIELDS, ignored=ignored))
        if "script" in fields:
            from rota_events.files.script import with_script  # Most jobs need none of it.

            fields = with_script(node, fields, note)
        return JobSpec(**fields)
    fields = _with_throttle(node, node.fields(_FAKE_JOB_FIELDS, ignored=ignored))
    fake_fields = {name: fields.pop(name) for name, _ in FAKE_FIELDS.values() if name in fields}
    return JobSpec(**fields, fake=Fake(**fake_fields))


def check_jobs_in_file(specs: list[JobSpec], nodes: list[DocumentNode]) -> None:
    """Run `check_jobs`, and give any error the position at which its job was written."""
    try:
        check_jobs(specs)
    except Invalid as error:
        raise _with_position(error, nodes) from None


def _with_position(error: Invalid, nodes: list[DocumentNode]) -> BadInput:
    position = error.path[0] if error.path else None
    if isinstance(position, int) and position < len(nodes):
        return nodes[position].find(error.path[1:]).error(str(error))
    return BadInput(f"{nodes[0].source}: {error}")


@contextmanager
def locating_refusals(path: Path | None) -> Iterator[None]:
    """Add the job's position in this file to a refusal that only the cluster can make."""
    try:
        yield
    except Invalid as error:
        if not (error.path and path and path.is_file()):  # A pipe cannot be read again.
            raise
        raise _with_position(error, _job_nodes(path)) from None


def read_jobs(path: str | Path, note: Note = warn) -> list[JobSpec]:
    """Read and check a jobs file. `submitter.as_submitted` adds the jobs' folder and PATH.

    `note` is told of whatever is accepted but may surprise, such as an `#SBATCH` line that has no
    effect. By default each such remark is a Python warning.
    """
    nodes = _job_nodes(path)
    note, specs, script_size = once_each(note), [], 0
    for node in nodes:
        specs.append(job_from(node, note=note))
        if (script_size := script_size + len(specs[-1].script)) > MAX_SUBMISSION_BYTES:
            break  # The check refuses it, and a short file could name a script very many times.
    check_jobs_in_file(specs, nodes)
    remark_on(specs, note)
    return specs


def _job_nodes(path: str | Path) -> list[DocumentNode]:
    # Flags use this module's fields too, and should not wait for YAML to load.
    from rota_events.files.document import read_document, refuse_other_kinds

    document = read_document(path)
    if document.is_list:
        nodes = document.items()
    else:
        refuse_other_kinds(document, "jobs", "a jobs file lists `jobs:`")
        nodes = document.fields({"jobs": ("jobs", DocumentNode.items)}).get("jobs", [])
    if not nodes:
        raise document.error("the file has no jobs: list them under `jobs:`")
    return nodes
