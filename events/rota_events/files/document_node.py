"""A value in a YAML or JSON file, with its position and the ways to read it.

A scalar keeps the text that was typed, and the field that reads it says what it means. So `command:
true`, `name: 007` and `time_limit: 10:00` never pass through YAML's guesses.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from rota_events.errors import BadInput, did_you_mean
from rota_events.files.units import MAX_AMOUNT, parse_amount, parse_duration, parse_integer
from rota_events.model.resources import Resources
from rota_events.model.spec import MAX_NAME_LENGTH

T = TypeVar("T")

Fields = Mapping[str, tuple[str, Callable[["DocumentNode"], Any]]]
"""For each key that a mapping may have: the attribute it sets, and how to read its value."""

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class DocumentNode:
    """A scalar, a list or a mapping in a document.

    `value` is a scalar's text, a list's nodes, or a dict from each key's text to the nodes of that
    key and its value.
    """

    __slots__ = ("column", "line", "quoted", "source", "value")

    def __init__(
        self,
        value: "str | list[DocumentNode] | dict[str, tuple[DocumentNode, DocumentNode]]",
        source: str,
        line: int,
        column: int,
        quoted: bool = False,
    ) -> None:
        self.value = value
        self.source = source
        self.line = line
        self.column = column
        self.quoted = quoted

    def error(self, cause: str) -> BadInput:
        """Return an error that begins with this value's file, line and column."""
        return BadInput(f"{self.source}:{self.line}:{self.column}: {cause}")

    def _unexpected(self, expected: str) -> BadInput:
        if isinstance(self.value, str):
            found = "nothing" if self.is_null else repr(self.value[:80])
        else:
            found = "a list" if self.is_list else "a mapping"
        return self.error(f"expected {expected}, not {found}")

    @property
    def is_null(self) -> bool:
        return isinstance(self.value, str) and not self.quoted and self.value in _NULLS

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self._unexpected("text (quote it if it holds `: `, or starts with [ or {)")
        return self.value

    def parsed(self, parse: Callable[[str], T]) -> T:
        """Read the text with `parse`, and add this position to any BadInput that it raises."""
        if not isinstance(self.value, str):
            raise self._unexpected("a single value")
        try:
            return parse(self.value)
        except BadInput as error:
            raise self.error(str(error)) from None

    def name(self) -> str:
        if not 1 <= len(self.text()) <= MAX_NAME_LENGTH:
            raise self.error(f"a name has 1 to {MAX_NAME_LENGTH} characters")
        return self.text()

    def integer(self, lowest: int = 0, highest: int = MAX_AMOUNT) -> int:
        return self.parsed(lambda text: parse_integer(text, lowest, highest))

    def priority(self) -> int:
        return self.integer(-MAX_AMOUNT)

    def duration(self) -> int:
        return self.parsed(parse_duration)

    def boolean(self) -> bool:
        if not isinstance(self.value, str) or self.value.lower() not in _BOOLEANS:
            raise self._unexpected("true or false")
        return _BOOLEANS[self.value.lower()]

    def choice(self, choices: Collection[str]) -> str:
        if (text := self.text().strip().lower()) not in choices:
            hint = did_you_mean(text[:80], choices)
            raise self.error(f"expected one of {', '.join(choices)}, not {text[:80]!r}{hint}")
        return text

    def items(self) -> list["DocumentNode"]:
        if not isinstance(self.value, list):
            raise self._unexpected("a list")
        return self.value

    def texts(self) -> list[str]:
        """Return a list of texts. A single text needs no brackets."""
        return [item.text() for item in self.items()] if self.is_list else [self.text()]

    def text_or_texts(self) -> str | list[str]:
        return self.texts() if self.is_list else self.text()

    def pairs(self) -> Iterable[tuple["DocumentNode", "DocumentNode"]]:
        """Return a mapping's keys and values. A null counts as an empty mapping."""
        if isinstance(self.value, dict):
            return self.value.values()
        if self.is_null:
            return ()
        raise self._unexpected("a mapping (`key: value`)")

    def get(self, key: str) -> "DocumentNode | None":
        """Return a mapping's value for the key, or None if it is missing or null."""
        found = self.value.get(key) if isinstance(self.value, dict) else None
        return None if found is None or found[1].is_null else found[1]

    def text_mapping(self) -> dict[str, str]:
        return {key.text(): value.text() for key, value in self.pairs()}

    def amounts(self) -> Resources:
        """Return the resources, keeping zeros, which matter in a limit."""
        amounts: Resources = {}
        for key, value in self.pairs():
            name, amount = value._amount_of(key.name())
            if name in amounts:
                raise key.error(f"{name} is given twice")
            amounts[name] = amount
        return amounts

    def _amount_of(self, resource: str) -> tuple[str, int]:
        return self.parsed(lambda text: parse_amount(resource, text))

    def capacity(self) -> Resources:
        """Return the resources, without zeros."""
        return {name: amount for name, amount in self.amounts().items() if amount}

    def fields(
        self, known: Fields, required: Iterable[str] = (), ignored: Collection[str] = ()
    ) -> dict[str, Any]:
        """Read a mapping's values into a dict by attribute. A null counts as left out.

        An unknown key is an error, except for the `ignored` ones, which the caller reads itself,
        and those that start with `x-`, which are there to hold anchors.
        """
        found = {}
        for key, value in self.pairs():
            name = key.text()
            if (field := known.get(name)) is not None:
                if not value.is_null:
                    found[field[0]] = field[1](value)
            elif name not in ignored and not name.startswith("x-"):
                raise key.error(f"unknown field {name[:80]!r}{_hint(name, [*known, *ignored])}")
        for name in required:
            if known[name][0] not in found:
                raise self.error(f"`{name}` is missing")
        return found

    def find(self, path: Iterable[str | int]) -> "DocumentNode":
        """Return the node at the end of the path, or the last one on the way that exists."""
        node = self
        for step in path:
            below = node.items()[step] if isinstance(step, int) else node.get(step)
            if below is None:
                return (
                    node.value.get(str(step), [node])[0] if isinstance(node.value, dict) else node
                )
            node = below
        return node


def _hint(name: str, known: list[str]) -> str:
    if name[:1].isdigit():
        return " (inside { }, quote a value that holds commas)"
    return did_you_mean(name[:80].lower(), known) or f" (known: {', '.join(known)})"
