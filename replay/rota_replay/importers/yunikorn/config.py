"""Translates YuniKorn's queues.yaml into a configuration of Rota's."""

import re
from typing import Any, NamedTuple

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.files.document import parse_document
from rota_events.files.document_node import DocumentNode
from rota_events.files.text import MAX_FILE_BYTES
from rota_events.files.units import parse_duration
from rota_events.log.formats import LogInput
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import Resources
from rota_events.model.validation import MAX_QUEUE_DEPTH, Invalid, check_config
from rota_replay.importers.amounts import Amounts, to_resources
from rota_replay.importers.lines import Line

_QUANTITY = re.compile(r"(\d{1,19})\s*(m|[kMGTPE]|[KMGTPE]i)?")
_SUFFIXES = {None: 1} | {
    suffix: base**power
    for power, letter in enumerate("KMGTPE", 1)
    for suffix, base in ((letter.replace("K", "k"), 1000), (f"{letter}i", 1024))
}
_AS_ROTA_DOES = {
    "application.sort.policy": ("fifo", "stateaware"),
    "application.sort.priority": ("enabled",),
    "priority.policy": ("default",),
    "priority.offset": ("0",),
    "preemption.policy": ("default",),
}
_NO_COUNTERPART = "has no counterpart"
_COUNTS_JOBS = "which counts jobs, and each pod of a YuniKorn log is a job"
_REMARKS = {
    "submitacl": "Rota gives access to a cluster, and not to a queue",
    "adminacl": "Rota gives access to a cluster, and not to a queue",
    "placementrules": "a job names its queue",
    "childtemplate": "Rota creates no queue on demand",
}


class Remark(NamedTuple):
    """A setting that Rota lacks, or that means something else there."""

    line: int
    setting: str
    text: str


class ImportedConfig(NamedTuple):
    """A configuration with YuniKorn's own names of queues. `lines` says where each is defined."""

    config: Config
    remarks: list[Remark]
    lines: dict[str, int]


def import_config(document: DocumentNode) -> ImportedConfig:
    """Translate a queues.yaml, or a ConfigMap that holds one."""
    if inner := (document.get("data") or document).get("queues.yaml"):
        document = parse_document(inner.text(), inner.source, inner.line + 1)
    partitions = document.get("partitions")
    if partitions is None or not partitions.items():
        raise document.error("this is not YuniKorn's queues.yaml, which has `partitions:`")
    importer = _Importer()
    importer.remark_on_rest(document, "", "partitions", "checksum")
    named = [(_text(each, "name", "default"), each) for each in partitions.items()]
    chosen = next((each for name, each in named if name.lower() == "default"), named[0][1])
    for name, each in named:
        if each is not chosen:
            importer.remark(each, f"partition {name}", "is left out: a cluster has one partition")
    config = importer.partition(chosen)
    return ImportedConfig(config, sorted(importer.remarks), importer.lines)


def checked_for_rota(imported: ImportedConfig, source: str) -> ImportedConfig:
    """Return the configuration with names that Rota allows. Raises BadInput if it is not valid."""
    from rota_replay.transform.extract.transcript import queue_name  # loads the scenarios' model

    queues, remarks = {}, list(imported.remarks)
    for name, queue in imported.config.queues.items():
        line, allowed = imported.lines[name], queue_name(name)
        if allowed in queues:
            raise BadInput(f"{source}:{line}: two queues would both be called {allowed}")
        if allowed != name:
            remarks.append(Remark(line, f"{name}: name", f"becomes {allowed}"))
        queues[allowed] = queue
    config = replace(imported.config, queues=queues)
    try:
        check_config(config)
    except Invalid as error:
        raise BadInput(f"{source}: {error}") from None
    return ImportedConfig(config, sorted(remarks), imported.lines)


def queue_limits(file: LogInput) -> dict[str, tuple[Line, dict[str, Amounts]]]:
    """Return each queue's `max` and `guaranteed`, with the line that defines the queue."""
    text = ""
    for piece in file.text():
        if len(text := text + piece) > MAX_FILE_BYTES:
            raise BadInput(f"{file.name}: the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    imported = import_config(parse_document(text.lstrip("\ufeff"), file.name))
    texts = dict(enumerate(text.split("\n"), 1))
    return {
        name: (
            Line(file.name, imported.lines[name], texts.get(imported.lines[name], "").strip()),
            {"max": queue.max, "guaranteed": queue.guaranteed},
        )
        for name, queue in imported.config.queues.items()
    }


class _Importer:
    """Walks over one partition, and collects its queues and the remarks."""

    def __init__(self) -> None:
        self.remarks: list[Remark] = []
        self.lines: dict[str, int] = {}
        self._queues: dict[str, dict[str, Any]] = {}
        self._enforces_quotas = False

    def remark(self, node: DocumentNode, setting: str, text: str = _NO_COUNTERPART) -> None:
        self.remarks.append(Remark(node.line, setting, text))

    def remark_on_rest(self, node: DocumentNode, prefix: str, *translated: str) -> None:
        for key, value in node.pairs():
            name = key.text()
            open_to_all = name == "submitacl" and value.value == "*"
            if name not in translated and not value.is_null and not open_to_all:
                why = f": {_REMARKS[name]}" if name in _REMARKS else ""
                self.remark(key, prefix + name, _NO_COUNTERPART + why)

    def partition(self, node: DocumentNode) -> Config:
        self.remark_on_rest(node, "", "name", "queues", "limits", "preemption", "nodesortpolicy")
        if preemption := node.get("preemption"):
            self.remark_on_rest(preemption, "preemption.", "enabled", "quotapreemptionenabled")
            if (enabled := preemption.get("enabled")) and not enabled.boolean():
                why = "a queue that is below its guarantee may always preempt"
                self.remark(enabled, "preemption.enabled", f"{_NO_COUNTERPART}: {why}")
            quotas = preemption.get("quotapreemptionenabled")
            self._enforces_quotas = bool(quotas and quotas.boolean())
        packs = False
        if sorting := node.get("nodesortpolicy"):
            self.remark_on_rest(sorting, "nodesortpolicy.", "type")
            kind = sorting.get("type")
            packs = bool(kind and kind.choice(("fair", "binpacking")) == "binpacking")
        if (queues := node.get("queues")) is None:
            raise node.error("`queues` is missing")
        tops = queues.items()
        if len(tops) == 1 and _text(tops[0], "name").lower() == "root":
            self._queue(tops[0], "")
        else:
            self._queues["root"], self.lines["root"] = {}, queues.line
            for each in tops:
                self._queue(each, "root")
        self._limits(node, "root")
        found = {name: QueueConfig(**fields) for name, fields in self._queues.items()}
        return Config(queues=found, placement="pack" if packs else "spread")

    def _queue(self, node: DocumentNode, parent: str) -> None:
        if not (own := _text(node, "name").lower()):
            raise node.error("a queue needs a `name`")
        name = f"{parent}.{own}" if parent else own
        if name in self._queues:
            raise node.error(f"the queue {name} is defined twice")
        if name.count(".") >= MAX_QUEUE_DEPTH:
            raise node.error(f"queues may be nested at most {MAX_QUEUE_DEPTH} deep")
        fields = self._queues[name] = {}
        self.lines[name] = node.line
        known = "name", "parent", "resources", "maxapplications", "properties", "limits", "queues"
        self.remark_on_rest(node, f"{name}: ", *known)
        if resources := node.get("resources"):
            self.remark_on_rest(resources, f"{name}: resources.", "max", "guaranteed")
            fields["max"] = _amounts(resources.get("max"))
            guaranteed = _amounts(resources.get("guaranteed"))
            fields["guaranteed"] = {each: amount for each, amount in guaranteed.items() if amount}
        self._count(node, name, "", "max_running")
        if properties := node.get("properties"):
            for key, value in properties.pairs():
                self._property(name, key.text(), value)
        self._limits(node, name)
        for child in children.items() if (children := node.get("queues")) else ():
            self._queue(child, name)

    def _count(self, node: DocumentNode, queue: str, prefix: str, field: str) -> None:
        if (most := node.get("maxapplications")) and most.integer():
            self._queues[queue][field] = most.integer(0, 2**53)
            setting = f"{queue}: {prefix}maxapplications"
            self.remark(most, setting, f"becomes {field}, {_COUNTS_JOBS}")

    def _property(self, queue: str, name: str, value: DocumentNode) -> None:
        setting = f"{queue}: {name}"
        field = {
            "preemption.delay": "preempt_after_us",
            "quota.preemption.delay": "enforce_max_after_us",
        }.get(name)
        if field is None:
            if value.text().lower() not in _AS_ROTA_DOES.get(name, ()):
                self.remark(value, setting)
        elif name.startswith("quota") and not self._enforces_quotas:
            self.remark(value, setting, "is left out, since quotapreemptionenabled is not set")
        elif duration_us := _go_duration(value.text()):
            self._queues[queue][field] = duration_us
        else:
            self.remark(value, setting, "is left out, since it is not a duration above zero")

    def _limits(self, node: DocumentNode, queue: str) -> None:
        for limit in limits.items() if (limits := node.get("limits")) else ():
            users, groups = (e.texts() if (e := limit.get(k)) else [] for k in ("users", "groups"))
            if "*" in users:
                self._queues[queue]["user_max"] = _amounts(limit.get("maxresources"))
                self._count(limit, queue, "limits.", "user_max_running")
            named = [f"user {e}" for e in users if e != "*"] + [f"group {e}" for e in groups]
            if named:
                why = f"{_NO_COUNTERPART}: Rota's limits are the same for each user"
                self.remark(limit, f"{queue}: limits for {', '.join(named)}", why)


def _text(node: DocumentNode, key: str, default: str = "") -> str:
    return found.text() if (found := node.get(key)) else default


def _go_duration(text: str) -> int:
    """Return a duration such as `1m30s` in microseconds, or 0 if YuniKorn would not use it."""
    try:
        return parse_duration(text) if re.fullmatch(r"([\d.]+(ms|s|m|h))+", text) else 0
    except BadInput:
        return 0


def _amounts(node: DocumentNode | None) -> Resources:
    """Return a limit. One that is all zeros is no limit, and `vcore` is written in cores here."""
    amounts: Resources = {}
    for key, value in node.pairs() if node else ():
        name, found = key.name(), _QUANTITY.fullmatch(value.text().strip())
        if not found or (found[2] == "m" and name != "vcore"):
            raise value.error(f"expected an amount such as 4 or 16Gi, not {value.text()!r:.60}")
        scale = 1 if found[2] == "m" else _SUFFIXES[found[2]] * (1000 if name == "vcore" else 1)
        try:
            amounts |= to_resources({name: int(found[1]) * scale})
        except ValueError:
            raise value.error(f"{value.text()!r} is too large") from None
    return amounts if any(amounts.values()) else {}
