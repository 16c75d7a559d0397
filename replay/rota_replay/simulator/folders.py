"""Keeps in memory the folders that a Slurm node-manager shares with its batch scripts."""

from typing import Any

import msgspec

from rota_services.node_manager.backends.slurm.records import ScriptMarks, SlurmRecord


class MemoryFolders:
    """A folder's `links` are its marks by name, and each submission's claim by number."""

    def __init__(self) -> None:
        self.saved: dict[str, bytes] = {}
        self.links: dict[str, dict[int | str, Any]] = {}

    def load(self) -> list[SlurmRecord]:
        return [msgspec.json.decode(text, type=SlurmRecord) for text in self.saved.values()]

    def create(self, record: SlurmRecord) -> None:
        self.links[record.stem] = {}
        self.save(record)

    def save(self, record: SlurmRecord) -> None:
        self.saved[record.stem] = msgspec.json.encode(record)

    def marks(self, record: SlurmRecord) -> ScriptMarks:
        links = self.links[record.stem]
        return ScriptMarks(
            started_by=links.get(record.number) or "",
            term="term" in links,
            kill="kill" in links,
            exit_code=links.get("exit"),
        )

    def void(self, record: SlurmRecord) -> bool:
        return self.links[record.stem].setdefault(record.number, None) is None

    def remove(self, record: SlurmRecord) -> None:
        del self.saved[record.stem], self.links[record.stem]
