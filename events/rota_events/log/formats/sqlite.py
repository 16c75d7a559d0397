"""The SQLite log that a scheduler writes, as a format. `log.sqlite` holds the file's own code."""

from collections.abc import Iterator
from itertools import chain

from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.log.chain import Link
from rota_events.log.formats.base import LogFormat, OnDamage
from rota_events.log.formats.log_input import LogInput
from rota_events.log.sqlite.database import SQLITE_MAGIC, is_database
from rota_events.log.sqlite.reader import LogReader

RECORDS_KEPT = 8
"""An explanation comes back to the same few records again and again, and they may be large."""


class SqliteLog(LogFormat):
    """Reads the file in place, or from a temporary copy if it is gzipped or piped."""

    database: LogReader

    def __init__(self, file: LogInput) -> None:
        super().__init__(file)
        path = file.path if file.path and is_database(file.path) else file.copy_to_disk()
        self.database = file.resources.enter_context(LogReader(path, records_kept=RECORDS_KEPT))

    @staticmethod
    def sniff(file: LogInput) -> bool:
        if file.path and is_database(file.path):
            return True
        return next(file.chunks(), b"").startswith(SQLITE_MAGIC)

    def read(self) -> Iterator[Entry]:
        return chain.from_iterable(link.record.entries() for link in self.links())

    def links(self, damaged: OnDamage | None = None) -> Iterator[Link]:
        if not self.database.head.number:
            raise BadInput(f"{self.file.name} holds no facts")
        return self.database.links()
