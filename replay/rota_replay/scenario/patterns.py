"""Matches facts against the patterns of `when` and `expect`.

People think in job names, so a fact is expanded before it is matched. A fact about an allocation
also gets the allocation's `job` and `node`, and a job matches its id, its name, and its array's id
and name.
"""

import re
from typing import NamedTuple

import msgspec
from msgspec import inspect

from rota_events.facts import FACT_TYPES, AllocationFact, AllocationMade, Entry, Submitted
from rota_replay.scenario.model import Pattern

FIELDS_NAMING_JOBS = ("job", "for", "cause")


class ExpandedFact(NamedTuple):
    """A fact, with every text that matches each of its fields."""

    seq: int
    at_us: int
    fields: dict[str, list[str]]

    def matches(self, pattern: Pattern) -> bool:
        return all(wanted in self.fields.get(name, ()) for name, wanted in pattern.items())


class FactExpander:
    """Expands facts in the log's order, remembering jobs' names and allocations' owners."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}
        self._made: dict[str, AllocationMade] = {}

    def expand(self, entry: Entry) -> ExpandedFact:
        fact = entry.fact
        if isinstance(fact, Submitted):
            array = self._names.get(getattr(fact, "array", ""), [])
            self._names[fact.job] = [fact.name or fact.job, fact.job, *array]
        elif isinstance(fact, AllocationMade):
            self._made[fact.allocation] = fact
        fields = {"type": [fact.type]}
        if isinstance(fact, AllocationFact) and (made := self._made.get(fact.allocation)):
            fields |= {"job": [made.job], "node": [made.node]}
            fields["placeholder"] = _texts(made.placeholder)
        for name, attribute in zip(
            fact.__struct_encode_fields__, fact.__struct_fields__, strict=True
        ):
            fields[name] = _texts(getattr(fact, attribute))
        for name in FIELDS_NAMING_JOBS:
            if fields.get(name):
                fields[name] = self._names.get(fields[name][0], fields[name])
        return ExpandedFact(entry.seq, entry.at_us, fields)


def fields_of(fact_type: str) -> list[str]:
    """Return the fields that a pattern for this type of fact may name."""
    kind = FACT_TYPES[fact_type]
    implied = ["job", "node", "placeholder"] if issubclass(kind, AllocationFact) else []
    return ["type", *kind.__struct_encode_fields__, *implied]


def expected_instead(fact_type: str, name: str, text: str) -> str:
    """Return what this field of a pattern must be, or "" if the text can match it."""
    fields = msgspec.structs.fields(FACT_TYPES[fact_type])
    types = {"placeholder": bool} | {each.encode_name: each.type for each in fields}
    kind = inspect.type_info(types.get(name, str))
    if isinstance(kind, inspect.UnionType):
        options = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
        kind = options[0] if len(options) == 1 else kind
    match kind:
        case inspect.IntType() if not re.fullmatch(r"0|-?[1-9][0-9]*", text):
            return "must be a whole number"
        case inspect.BoolType() if text not in ("true", "false"):
            return "must be true or false"
        case inspect.DictType() | inspect.StructType():
            return "has fields of its own, which a pattern cannot match: try `rota log sql`"
    return ""


def describe_pattern(pattern: Pattern) -> str:
    rest = (f"{name}={text}" for name, text in pattern.items() if name != "type")
    return " ".join([pattern["type"], *rest])


def _texts(value: object) -> list[str]:
    """Return the texts that match a value. A list matches each of its members."""
    if isinstance(value, list):
        return [text for member in value for text in _texts(member)]
    if value is None or isinstance(value, dict | msgspec.Struct):
        return []
    return [str(value).lower() if isinstance(value, bool) else str(value)]
