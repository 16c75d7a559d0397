"""Presents flags as the values of a parsed file, so that the same code validates both."""

from rota_events.errors import BadInput
from rota_events.files.document_node import DocumentNode


class Flag(DocumentNode):
    """A flag's value, whose errors name the flag in place of a line and a column."""

    def __init__(
        self,
        flag: str,
        value: str | list[DocumentNode] | dict[str, tuple[DocumentNode, DocumentNode]],
    ) -> None:
        super().__init__(value, flag, 0, 0, quoted=True)

    def error(self, cause: str) -> BadInput:
        return BadInput(f"{self.source}: {cause}")


def given(values: dict[str, str | None]) -> dict[str, DocumentNode]:
    """Return the flags that were given, by the name of the field that each one sets."""
    return {
        field: Flag(f"--{field.replace('_', '-')}", value)
        for field, value in values.items()
        if value is not None
    }


def pairs(flag: str, words: list[str] | None) -> dict[str, DocumentNode]:
    """Parse the NAME=VALUE words of a repeated flag."""
    found: dict[str, DocumentNode] = {}
    for word in words or ():
        name, equals, value = word.partition("=")
        if not equals:
            raise BadInput(f"{flag}: expected NAME=VALUE, not {word!r}")
        found[name] = Flag(flag, value)
    return found


def as_mapping(flag: str, values: dict[str, DocumentNode]) -> DocumentNode:
    return Flag(flag, {name: (Flag(flag, name), value) for name, value in values.items()})


def as_list(flag: str, words: list[str]) -> DocumentNode:
    return Flag(flag, [Flag(flag, word) for word in words])


def amount_flags(
    cpu: str | None, memory: str | None, gpu: str | None, others: list[str] | None
) -> DocumentNode:
    """Return --cpu, --memory, --gpu and --resource as one mapping of resources."""
    amounts = given({"cpu": cpu, "memory": memory, "gpu": gpu}) | pairs("--resource", others)
    return as_mapping(next((each.source for each in amounts.values()), "--resource"), amounts)
