"""Flags as the nodes of a file, so that the same code reads both."""

from rota_events.errors import BadInput
from rota_events.files.document_node import DocumentNode


class Flag(DocumentNode):
    def __init__(
        self,
        flag: str,
        value: str | list[DocumentNode] | dict[str, tuple[DocumentNode, DocumentNode]],
    ) -> None:
        super().__init__(value, flag, 0, 0, quoted=True)

    def error(self, cause: str) -> BadInput:
        return BadInput(f"{self.source}: {cause}")


def given(values: dict[str, str | None]) -> dict[str, DocumentNode]:
    """Those that were given, of flags named after fields."""
    return {
        field: Flag(f"--{field.replace('_', '-')}", value)
        for field, value in values.items()
        if value is not None
    }


def pairs(flag: str, words: list[str] | None) -> dict[str, DocumentNode]:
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
    amounts = given({"cpu": cpu, "memory": memory, "gpu": gpu}) | pairs("--resource", others)
    return as_mapping(next((each.source for each in amounts.values()), "--resource"), amounts)
