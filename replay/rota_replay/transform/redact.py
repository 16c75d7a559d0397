"""Redacts a log so that it can be shared: every text is replaced, except Rota's own words.

Each text gets one alias, so texts that were equal stay equal and the checker finds the same
violations. Nodes, pools, queues, users and GPUs also keep their order, because it breaks ties and
the log must still decide the same. That takes two passes, of which the first only collects the
names. A new field is redacted until this module lists it as safe.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar, get_args

import msgspec

from rota_events.errors import BadInput
from rota_events.facts import Entry, LeaderElected
from rota_events.files.begin import check_begin
from rota_events.inputs import AnyInput
from rota_events.log.chain import Link, seal
from rota_events.log.record import Record
from rota_events.log.source import Source
from rota_events.model.capabilities import CAPABILITY_LABELS
from rota_events.model.config import DEFAULT_QUEUE
from rota_events.model.references import parse_task_name
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.model.spec import DEPENDENCY_FIELDS, NOTICE_NAME
from rota_events.policies.registry import POLICIES

REDACTED = "redacted"

T = TypeVar("T")

_OWN_WORDS = frozenset(
    """
    preempted replaced cancelled timeout exited node-removed missing lost start-failed displaced
    vanished start-timeout stopped dependency backoff served silent stray-work boot-timeout no-room
    succeeded failed created quota capacity rate-limit error gone TERM KILL job node retry start
    guarantee shortfall priority max drain idle unneeded undersized held removed
    overtaken claim reservation overrun patience
    evicted begin throttle counterparts requeued requeue HUP INT USR1 USR2 XCPU
    returned changed config contested room
    """.split()  # noqa: SIM905
)
_CHOICES = {"type", "placement", "provider", "on_disconnect", "how"}
_WORDS = {"reason", "outcome", "signal", "signals", "blame", "spends", "law", "delay", "overdue"}
_JOBS = {"job", "jobs", "name", "array", "after", "for", "cause", "earlier", "retry_of"}
_GROUPS = {"group", "after_groups"}
_ALLOCATIONS = {"allocation", "replaces", "absent", "running", "ended", "orphans"}
_ALLOCATIONS |= {"predecessor", "successor"}
_AMOUNTS = {"resources", "capacity", "max", "guaranteed", "user_max"}
_INPUT_TYPES = {kind.__struct_config__.tag for kind in get_args(AnyInput)}
_REFERENCES = {"jobs", *DEPENDENCY_FIELDS, "retry_of"}
"""These may hold a name, which can look like an id."""
_ROTA_ID = re.compile(r"[jagp]\d+(\.\d+)?")
_POOL_NODE = re.compile(r"(.+)-([1-9][0-9]{0,17})")


class Aliases:
    """Gives each name a numbered alias, in the order in which the names first appear."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._given: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        if name and name not in self._given:
            self._given[name] = f"{self._prefix}{len(self._given) + 1}"
        return self._given.get(name, "")

    def sort(self) -> None:
        """Number the aliases again, so that they sort as their names do."""
        width = len(str(len(self._given)))
        ordered = enumerate(sorted(self._given), 1)
        self._given = {name: f"{self._prefix}{number:0{width}}" for number, name in ordered}


class Redactor:
    """Replaces the texts in facts, inputs and records, choosing each alias by the text's field."""

    def __init__(self) -> None:
        self._nodes, self._users, self._gpus = Aliases("node"), Aliases("user"), Aliases("gpu")
        # Each sorts on the side of `default` that the names it stands for do.
        self._early_queues, self._late_queues = Aliases("batch"), Aliases("queue")
        self._names, self._resources = Aliases("name"), Aliases("resource")
        self._texts = Aliases(f"{REDACTED}-")
        self._requested: dict[str, int] = {}
        """The highest number that each pool has given to a node."""
        self._ids: set[str] = set()
        self._by_rota = False
        self._renames: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(_CHOICES, str),
            **dict.fromkeys(_WORDS, self._word),
            **dict.fromkeys(_JOBS | _GROUPS | _ALLOCATIONS, self._id),
            **dict.fromkeys(_REFERENCES, self._reference),
            "name": self._name,
            **dict.fromkeys(("node", "nodes"), self._node),
            **dict.fromkeys(("user", "owner"), self._users),
            **dict.fromkeys(("queue", "partitions"), self._queue),
            "pool": self._pool,
            "gpus": self._gpus,
            "begin": self._begin,
            "input": self._input_type,
            **dict.fromkeys(("policy", "policies"), self._policy),
        }
        self._keys: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(_AMOUNTS, self._resource),
            "queues": self._queue,
            "pools": self._pool,
            "past": self._reference,
            "options": self._texts,
            "labels": lambda label: label if label in CAPABILITY_LABELS else self._texts(label),
        }

    def sort_aliases(self) -> None:
        """Put the aliases in the order of their names. Call this once every name has been seen."""
        for names in (self._nodes, self._users, self._gpus, self._early_queues, self._late_queues):
            names.sort()
        self._ids.clear()

    def redact(self, value: T) -> T:
        """Return a redacted copy of a fact, an input or a record."""
        self._by_rota |= isinstance(value, Record | LeaderElected)
        return msgspec.convert(self._walk("", msgspec.to_builtins(value)), type(value))

    def _walk(self, field: str, value: Any) -> Any:
        if field == "class" and value is not None:
            return self._texts(msgspec.json.encode(value, order="sorted").decode())
        if field in ("command", "notify", "script", "output", "error", "env_file"):
            return REDACTED
        if field == "signal" and isinstance(value, dict):
            return value  # Its name is one of a few, and no job's.
        if isinstance(value, str):
            return self._renames.get(field, self._texts)(value)
        if isinstance(value, list | tuple):
            return [self._walk(field, each) for each in value]
        if not isinstance(value, dict):
            return value
        if rename := self._keys.get(field):
            return {rename(key): self._walk("", each) for key, each in value.items()}
        if value.get("type") == "node.requested" and (made := _POOL_NODE.fullmatch(value["node"])):
            self._requested[made[1]] = max(self._requested.get(made[1], 0), int(made[2]))
        fields = {key: each for key, each in value.items() if key not in ("env", "cwd", "mounts")}
        return {key: self._walk(key, each) for key, each in fields.items()}

    def _policy(self, name: str) -> str:
        return name if name in POLICIES else self._texts(name)

    def _begin(self, text: str) -> str:
        try:
            return check_begin(text)
        except BadInput:
            return self._texts(text)

    def _word(self, text: str) -> str:
        return text if text in _OWN_WORDS else self._texts(text)

    def _input_type(self, text: str) -> str:
        return text if text in _INPUT_TYPES else self._texts(text)

    def _id(self, id_: str) -> str:
        """Keep an id of Rota's own form, in Rota's own log. In any other, it may be a name."""
        if _ROTA_ID.fullmatch(id_) and self._by_rota:
            self._ids.add(id_.partition(".")[0])
            return id_
        return self._name(id_)

    def _reference(self, ref: str) -> str:
        """Keep a reference that is the id of an earlier job, or of one of its tasks."""
        id_ = task.array if (task := parse_task_name(ref)) else ref
        if _ROTA_ID.fullmatch(id_) and id_.partition(".")[0] in self._ids:
            return ref
        return self._name(ref)

    def _name(self, name: str) -> str:
        if task := parse_task_name(name):
            return self._name(task.array) + name.removeprefix(task.array)
        return name if name == NOTICE_NAME else self._names(name)

    def _pool(self, pool: str) -> str:
        return self._nodes(f"{pool}-")

    def _node(self, node: str) -> str:
        """Keep the number of a pool's node. A number that no pool has reached is a person's."""
        made = _POOL_NODE.fullmatch(node)
        if made and int(made[2]) <= self._requested.get(made[1], 0):
            return f"{self._pool(made[1])}-{made[2]}"
        return self._nodes(node)

    def _queue(self, queue: str) -> str:
        return ".".join(map(self._queue_part, queue.split(".")))

    def _queue_part(self, part: str) -> str:
        if part == DEFAULT_QUEUE:
            return part
        return (self._early_queues if part < DEFAULT_QUEUE else self._late_queues)(part)

    def _resource(self, name: str) -> str:
        return name if name in (CPU, MEMORY, GPU) else self._resources(name)


def _redact_in_two_passes(
    read: Callable[[], Iterator[T]], redact: Callable[[Redactor, T], T]
) -> Iterator[T]:
    """Read once to collect the names, and again to redact.

    The second pass stops where the first did, because a live log grows.
    """
    redactor = Redactor()
    met = deque(enumerate((redact(redactor, each) for each in read()), 1), maxlen=1)
    redactor.sort_aliases()
    return (redact(redactor, each) for each in islice(read(), met[0][0]))


def redacted_entries(source: Source) -> Iterator[Entry]:
    """Return the log's facts, redacted."""
    return _redact_in_two_passes(
        source.entries, lambda by, entry: entry._replace(fact=by.redact(entry.fact))
    )


def redacted_links(source: Source) -> Iterator[Link]:
    """Yield the log's records, redacted and in a new hash chain.

    The old hashes would let a reader confirm a guess at what was removed.
    """
    records = _redact_in_two_passes(
        lambda: (msgspec.structs.replace(link.record, previous="") for link in source.links()),
        Redactor.redact,
    )
    previous = ""
    for record in records:
        link = seal(msgspec.structs.replace(record, previous=previous))
        previous = link.hash
        yield link
