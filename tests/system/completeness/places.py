"""Finds the places in the code and the manual that have not been told of a fact or a field."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import inspect, to_builtins

from rota_replay.transform.redact import REDACTED, Redactor

WORD = "timeout"
"""The text in every sample. It is one of Rota's own words, so a field of such words keeps it."""


class Place(NamedTuple):
    """A place that must handle each thing, unless it `ignores` that thing on purpose.

    `unhandled` takes the things, and returns the names of those that the place does not handle.
    `ignores` maps each reason to the names that it excuses, separated by spaces.
    """

    name: str
    remedy: str
    unhandled: Callable
    ignores: dict[str, str] = {}

    def complaints(self, things):
        """Return a sentence for each thing that was forgotten, and for each needless excuse."""
        unhandled, ignored = set(self.unhandled(things)), " ".join(self.ignores.values()).split()
        return [
            *(
                f"{self.name} does not know {name}: {self.remedy}, or list it here as ignored"
                for name in sorted(unhandled.difference(ignored))
            ),
            *(
                f"{self.name} lists {name} as ignored, but handles it or has no such thing"
                for name in ignored
                if name not in unhandled
            ),
        ]


def sample(kind):
    """Return a value of a type that `msgspec.inspect` describes, with `WORD` for every text."""
    match kind:
        case inspect.StructType():
            return kind.cls(
                **{each.name: sample(each.type) for each in kind.fields if each.required}
            )
        case inspect.UnionType():
            return sample(kind.types[0])
        case inspect.ListType():
            return [sample(kind.item_type)]
        case inspect.TupleType():
            return tuple(map(sample, kind.item_types))
        case inspect.DictType():
            return {sample(kind.key_type): sample(kind.value_type)}
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.IntType():
            return 7
        case inspect.BoolType():
            return True
        case inspect.StrType() | inspect.AnyType():
            return WORD
    raise NotImplementedError(f"there is no sample of {kind}")


def fields_of(struct):
    return inspect.type_info(struct).fields


def is_redacted_blindly(value, field):
    """Whether redaction has no rule for the field, and replaces its text as it would any other."""
    return f"{REDACTED}-" in str(to_builtins(getattr(Redactor().redact(value), field)))
