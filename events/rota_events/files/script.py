"""Reads a job's script, so that the job keeps it as it was at submission."""

import os
import re
from typing import Any

from rota_events.errors import BadInput
from rota_events.files.document_node import DocumentNode
from rota_events.files.remarks import Note, looks_secret
from rota_events.files.sbatch.lines import read_directives
from rota_events.files.sbatch.translation import translate
from rota_events.files.submitter import CARRIED
from rota_events.files.text import STANDARD_INPUT, read_text, source_name
from rota_events.model.spec import MAX_NAME_LENGTH, MAX_SCRIPT_BYTES

_FOR_SLURM = re.compile(r"^#SBATCH|\$\{?SLURM_|^[ \t]*srun\b", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_SRUN_OF_SEVERAL = re.compile(r"\bsrun\b(?!.{0,200}(-n ?|--ntasks[= ])1\b)")
_USED = re.compile(r"\$\{?([A-Za-z_]\w*)")
_ASSIGNED = re.compile(r"(?:^|[\s;(])(?:(\w+)=(?!\"?\$\{?\1\b)|(?:for|read(?: -r)?) (\w+))")
_OF_THE_NODE = re.compile(
    r"HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|HOSTNAME|(OLD)?PWD|SHLVL|TERM|_"
    r"|(SLURMD?|ROTA|LC|CUDA_VISIBLE)_.*|.*_NUM_THREADS"
)


def with_script(job: DocumentNode, given: dict[str, Any], note: Note) -> dict[str, Any]:
    """Return the fields of a job that has a `script`, with its text and what its lines ask for.

    `given` are the fields as they were written.
    """
    node = job.find(["script"])
    if "command" in given:
        raise node.error(
            "give a `script` or a `command`, not both; arguments go in `script`'s list"
        )
    first, *arguments = node.texts() or [""]
    if "\n" in first:
        text, source, name = first, f"{node.source}:{node.line}: script", "script"
    else:
        text, source = _read(node, first), source_name(first)
        name = "script" if first == STANDARD_INPUT else os.path.basename(first)
    if not text.strip() or "\0" in text:
        raise node.error(f"{source} is {'not a text file' if text.strip() else 'empty'}")
    fields = given | {"script": text.lstrip("\n").removesuffix("\n") + "\n"}
    fields["command"] = [name, *arguments]
    directives = read_directives(text, source, note)
    if _FOR_SLURM.search(text):
        resources = job.get("resources")
        fields = translate(directives, fields, resources.amounts() if resources else {}, note)
        code = _COMMENT.sub("", text)
        if not fields.get("image"):
            fields["env"] = _paths_used(code, fields, source, note) | fields["env"]
        if fields["sbatch"].tasks > 1 and _SRUN_OF_SEVERAL.search(code):
            note(f"{source}: `srun` starts tasks without MPI's wiring; start MPI with mpirun")
    return {"name": name[:MAX_NAME_LENGTH]} | fields


def _read(node: DocumentNode, path: str) -> str:
    try:
        text = read_text(os.path.expanduser(path), MAX_SCRIPT_BYTES, translate=False)
    except BadInput as error:
        raise node.error(str(error)) from None
    # Within a line, a return is the script's own, as in `tr -d`.
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def _paths_used(code: str, fields: dict[str, Any], source: str, note: Note) -> dict[str, str]:
    """Return the variables of this shell that the script uses and that hold paths.

    Slurm passes every variable on. Rota's go into the log, so the others only get a note.
    """
    own = {name for names in _ASSIGNED.findall(code) for name in names}
    used = set(_USED.findall(code)).intersection(os.environ) - {*own, *CARRIED, *fields["env"]}
    names = sorted(name for name in used if os.environ[name] and not _OF_THE_NODE.fullmatch(name))
    paths = {
        name: value
        for name in names
        if (value := os.environ[name]).startswith("/")
        and not looks_secret(name, value)
        and os.path.exists("/".join(value.split("/")[:2]))
    }
    if (left := [name for name in names if name not in paths]) and not fields.get("env_file"):
        note(
            f"{source} uses ${', $'.join(left)}, which the job will not get from this shell: "
            "give --env NAME, or --env-file for a secret"
        )
    return paths
