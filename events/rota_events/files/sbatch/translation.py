"""Turns `#SBATCH` options into a job's fields. A field that the user gave in another way wins."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from typing import Any, TypeVar

from rota_events.errors import BadInput
from rota_events.files.remarks import Note
from rota_events.files.sbatch import values
from rota_events.files.sbatch.lines import Directive
from rota_events.files.sbatch.options import NOTED, REFUSED
from rota_events.files.units import MAX_AMOUNT, job_resources, parse_integer, parse_signal
from rota_events.model.ranges import size_of
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.model.spec import (
    MAX_ARRAY_TASKS,
    MAX_GANG_MEMBERS,
    MAX_NAME_LENGTH,
    ArraySpec,
    Sbatch,
)

T = TypeVar("T")

REQUEUE_CODE = 119
"""The exit code with which `scontrol requeue` ends an attempt, unless the job names another."""
MOST_OF_A_COUNT = 1_000_000
DEFAULT_NICE = 100

_DEPENDENCIES = {
    "afterok": "after",
    "afterany": "after_any",
    "afternotok": "after_failed",
    "aftercorr": "after_each",
}
_AS_VARIABLES = {
    "cpus-per-task": "SLURM_CPUS_PER_TASK",
    "cpus-per-gpu": "SLURM_CPUS_PER_GPU",
    "mem-per-cpu": "SLURM_MEM_PER_CPU",
    "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
    "gpus": "SLURM_GPUS",
    "gpus-per-node": "SLURM_GPUS_PER_NODE",
    "gpus-per-task": "SLURM_GPUS_PER_TASK",
    "account": "SLURM_JOB_ACCOUNT",
    "qos": "SLURM_JOB_QOS",
}
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_MAILED_OUTCOMES = {"END": "*", "ALL": "*", "FAIL": "failed", "TIME_LIMIT": "failed"}


def translate(
    directives: dict[str, Directive],
    given: dict[str, Any],
    amounts: Resources,
    note: Note,
) -> dict[str, Any]:
    """Return the job's fields, by their names in `JobSpec`.

    `given` are those that its user gave beside the script, and `amounts` the resources among them.
    """
    for name, directive in directives.items():
        if name in REFUSED:
            raise directive.error(f"Rota cannot do this: {REFUSED[name]}")
        if name in NOTED:
            note(directive.remark(f"it has no effect: {NOTED[name]}"))
    return _Translation(directives, given, note).fields(amounts)


class _Translation:
    def __init__(self, directives: dict[str, Directive], given: dict[str, Any], note: Note) -> None:
        self._directives = directives
        self._fields = dict(given)
        self._note = note

    def fields(self, amounts: Resources) -> dict[str, Any]:
        self._set("name", "job-name", _name)
        self._set("time_limit_us", "time", values.time_limit_us)
        self._set("cwd", "chdir", str)
        self._set("begin", "begin", values.begin)
        self._set("hold", "hold", lambda _: True)
        self._set("signal", "signal", lambda text: parse_signal(re.sub("^[RB]{1,2}:", "", text)))
        self._set("priority", "priority", parse_integer)
        self._set("priority", "nice", _priority_of_nice)
        self._set("node", "nodelist", _one_node)
        self._set("append_output", "open-mode", _is_append)
        self._set("preemptible", "no-requeue", lambda _: False)
        if "requeue" in self._directives or "scontrol requeue" in self._fields["script"]:
            self._fields.setdefault("requeue_on", REQUEUE_CODE)
        self._array()
        self._files()
        self._dependencies()
        self._export()
        self._mail()
        tasks = self._size(amounts)
        partitions = [] if "queue" in self._fields else self._get("partition", _names) or []
        sbatch = Sbatch(tasks=tasks, partitions=partitions, env=self._variables(tasks))
        return self._fields | {"sbatch": sbatch}

    def _get(self, option: str, parse: Callable[[str], T]) -> T | None:
        directive = self._directives.get(option)
        return directive.parsed(parse) if directive else None

    def _set(self, field: str, option: str, parse: Callable[[str], object]) -> None:
        if (value := self._get(option, parse)) is not None:
            self._fields.setdefault(field, value)

    def _remark(self, option: str, text: str) -> None:
        self._note(self._directives[option].remark(text))

    def _array(self) -> None:
        if "array" not in self._fields:
            self._set("throttle", "array", _throttle)
        self._set("array", "array", _array)

    def _files(self) -> None:
        is_array = "array" in self._fields
        for stream in ("output", "error"):
            self._set(stream, stream, lambda text: values.path_pattern(text, is_array))
            if self._get(stream, re.compile(r"\$[{\w]").search):
                self._remark(stream, "as in Slurm, a variable here is not expanded")
        default = "slurm-%A_%a.out" if is_array else "slurm-%j.out"
        self._fields.setdefault("output", values.path_pattern(default, is_array))

    def _dependencies(self) -> None:
        for field, jobs in (self._get("dependency", _dependencies) or {}).items():
            self._fields.setdefault(field, jobs)

    def _export(self) -> None:
        exported = {}
        for each in self._get("export", _names) or ():
            name, equals, value = each.partition("=")
            if equals or name in os.environ:
                exported[name] = value if equals else os.environ[name]
            elif name.upper() == "ALL":
                self._remark("export", "only search paths are passed on; name others with --env")
            elif name.upper() not in ("NONE", "NIL"):
                self._remark("export", f"{name} is not set here")
        self._fields["env"] = exported | self._fields.get("env", {})

    def _mail(self) -> None:
        kinds = {kind.upper() for kind in self._get("mail-type", _names) or ()} - {"NONE"}
        if "notify" in self._fields or not kinds:
            return
        if not shutil.which("mail"):
            self._remark("mail-type", "no mail is sent, as there is no `mail` here; see --notify")
            return
        if "ALL" in kinds or kinds - _MAILED_OUTCOMES.keys():
            self._remark("mail-type", "mail is sent only when the whole job has ended")
        if outcomes := sorted({_MAILED_OUTCOMES[kind] for kind in kinds & _MAILED_OUTCOMES.keys()}):
            to = shlex.join(self._get("mail-user", _names) or ()) or '"$USER"'
            subject = '"Rota job $ROTA_ENDED_JOB ($ROTA_ENDED_NAME) $ROTA_OUTCOME"'
            send = f'printf "%s\\n" "$ROTA_REASON" | mail -s {subject} -- {to}'
            self._fields["notify"] = f"case $ROTA_OUTCOME in {outcomes[0]}) {send};; esac"

    def _size(self, amounts: Resources) -> int:
        """Set the job's nodes and each one's resources, and return its tasks, or 0 if not given."""
        tasks, per_node = self._get("ntasks", _count), self._get("ntasks-per-node", _count)
        nodes = self._fields.get("count") or self._get("nodes", _least_nodes)
        if not nodes:
            nodes = _share(tasks, per_node) if tasks and per_node else 1
        if tasks and nodes > tasks:
            self._remark("ntasks", f"the job gets only as many nodes as it has tasks, {tasks}")
            nodes = tasks
        if nodes > MAX_GANG_MEMBERS:
            raise self._directives["ntasks"].error(f"it needs over {MAX_GANG_MEMBERS:,} nodes")
        tasks = tasks or (per_node or 0) * nodes
        local_tasks = _share(tasks or nodes, nodes)
        resources = self._devices(nodes, local_tasks) | amounts
        gpus = _share(resources.get(GPU, 0), MILLI)
        cores = max(
            local_tasks * (self._get("cpus-per-task", _count) or 1),
            gpus * (self._get("cpus-per-gpu", _count) or 0),
            self._get("mincpus", _count) or 0,
        )
        cores = _share(resources.setdefault(CPU, cores * MILLI), MILLI)
        resources.setdefault(MEMORY, self._memory_bytes(cores, gpus))
        self._fields["resources"] = job_resources(resources)
        if nodes > 1:
            self._fields["count"] = nodes
            self._fields.setdefault("one_per_node", True)
        return tasks

    def _devices(self, nodes: int, local_tasks: int) -> Resources:
        """Return one node's GPUs, and the resources that are counted by name."""
        counted = self._get("gres", _counts) or {}
        counted |= {
            name: _share(count, nodes)
            for name, count in (self._get("licenses", _counts) or {}).items()
        }
        gpus = [
            counted.pop("gpu", 0),
            self._get("gpus-per-node", _gpus) or 0,
            _share(self._get("gpus", _gpus) or 0, nodes),
            local_tasks * (self._get("gpus-per-task", _gpus) or 0),
        ]
        for option in ("gres", "gpus", "gpus-per-node", "gpus-per-task"):
            if self._get(
                option, re.compile(r"gpu:(?!\d+(,|$))" if option == "gres" else ":").search
            ):
                self._remark(option, "the GPU's type has no effect: choose nodes with --label")
        return counted | {GPU: max(gpus) * MILLI}

    def _memory_bytes(self, cores: int, gpus: int) -> int:
        options = [option for option in _MEMORY_OPTIONS if option in self._directives]
        if not options:
            return 0
        directive = self._directives[options[0]]
        if options[1:]:
            raise directive.error(f"it cannot go with --{options[1]}")
        times = {"mem": 1, "mem-per-cpu": cores, "mem-per-gpu": gpus}[directive.name]
        total = directive.parsed(values.memory_bytes) * times
        if total > MAX_AMOUNT:
            raise directive.error("the job's memory is too large")
        if not total:
            self._remark(directive.name, "it comes to 0, so no memory is set aside, and no limit")
        return total

    def _variables(self, tasks: int) -> dict[str, str]:
        """Return the variables that repeat what was asked for. A retry of some tasks keeps them."""
        found: dict[str, object] = {
            variable: self._directives[option].value
            for option, variable in _AS_VARIABLES.items()
            if option in self._directives
        }
        if per_task := self._get("gpus-per-task", _gpus):
            found["SLURM_GPUS_PER_TASK"] = per_task
        if per_node := self._get("ntasks-per-node", _count):
            found["SLURM_NTASKS_PER_NODE"] = per_node
        if tasks:
            found["SLURM_NTASKS"] = found["SLURM_NPROCS"] = tasks
        if (array := self._fields.get("array")) and (ranges := array.ranges):
            found["SLURM_ARRAY_TASK_COUNT"] = size_of(ranges)
            found["SLURM_ARRAY_TASK_MIN"] = min(first for first, _, _ in ranges)
            found["SLURM_ARRAY_TASK_MAX"] = max(last for _, last, _ in ranges)
            found["SLURM_ARRAY_TASK_STEP"] = 1 if ranges[1:] else ranges[0][2]
        return {name: str(value) for name, value in found.items()}


def _share(amount: int, parts: int) -> int:
    return -(-amount // parts)


def _count(text: str) -> int:
    return parse_integer(text, 1, MOST_OF_A_COUNT)


def _least_nodes(text: str) -> int:
    return parse_integer(text.partition("-")[0], 1, MAX_GANG_MEMBERS)


def _gpus(text: str) -> int:
    """Read `[TYPE:]COUNT,...`, and return the sum."""
    return sum(parse_integer(each.rpartition(":")[2], 0, MOST_OF_A_COUNT) for each in _names(text))


def _counts(text: str) -> dict[str, int]:
    """Read `NAME[:TYPE][:COUNT],...`, and return the count of each name."""
    counts: dict[str, int] = {}
    for each in _names(text):
        name, *rest = each.removeprefix("gres:").removeprefix("gres/").split(":")
        size = re.fullmatch(r"(\d{1,9})([kmg]?)", rest[-1].lower()) if rest else None
        if name.lower() != "none":
            count = int(size[1]) * 1024 ** " kmg".index(size[2] or " ") if size else 1
            counts[_name(name)] = counts.get(name, 0) + count
    return counts


def _name(text: str) -> str:
    if not 1 <= len(text) <= MAX_NAME_LENGTH:
        raise BadInput(f"a name has 1 to {MAX_NAME_LENGTH} characters")
    return text


def _names(text: str) -> list[str]:
    return [each for each in text.split(",") if each]


def _one_node(text: str) -> str:
    if re.search(r"[,\[/]", text):
        raise BadInput("Rota takes one node's name: give several nodes a label, and use --label")
    return _name(text)


def _priority_of_nice(text: str) -> int:
    return -parse_integer(text, -MAX_AMOUNT) if text else -DEFAULT_NICE


def _is_append(text: str) -> bool:
    if text.lower() not in ("append", "truncate"):
        raise BadInput(f"expected append or truncate, not {text[:80]!r}")
    return text.lower() == "append"


def _array(text: str) -> ArraySpec:
    return ArraySpec(ranges=values.array_ranges(text.partition("%")[0]))


def _throttle(text: str) -> int | None:
    _, percent, most = text.partition("%")
    return (parse_integer(most, 0, MAX_ARRAY_TASKS) or None) if percent else None


def _dependencies(text: str) -> dict[str, list[str]]:
    """Return the jobs that each of Rota's fields waits for. A bare number means `afterany`."""
    if "?" in text:
        raise BadInput("Rota waits for all of a job's dependencies, and cannot do `?`")
    found: dict[str, list[str]] = {}
    for each in _names(text):
        kind, *jobs = (f"afterany:{each}" if each[0].isdecimal() else each).split(":")
        if kind not in _DEPENDENCIES or not jobs:
            raise BadInput(f"Rota cannot do {each[:80]!r}: use {':JOB, '.join(_DEPENDENCIES)}:JOB")
        found.setdefault(_DEPENDENCIES[kind], []).extend(map(values.job_reference, jobs))
    return found
