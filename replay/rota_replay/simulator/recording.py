"""Saves a simulation as an ordinary log. The file appears only once it is complete."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rota_events.log.chain import Link
from rota_events.log.maintenance.copying import new_file
from rota_events.log.sqlite.writer import LogWriter, fold_record
from rota_events.state import State
from rota_events.state.entities import Job

RECORDS_PER_SYNC = 1_000


class Recording:
    """Appends the simulated records to a log file, many in each transaction."""

    def __init__(self, log: LogWriter) -> None:
        self._log = log
        self._state = State()  # For snapshots: the leader's own runs ahead of the log.
        self._batch: list[tuple[Link, list[Job]]] = []

    def follow(self, link: Link, finished: list[Job]) -> None:
        fold_record(self._state, link.record)
        self._batch.append((link, finished))
        if len(self._batch) >= RECORDS_PER_SYNC:
            self._flush()
            if self._log.snapshot_due:
                self._log.save_snapshot(self._state)

    def finish(self, state: State) -> None:
        self._flush()
        self._log.save_snapshot(state)

    def _flush(self) -> None:
        self._log.append_all(self._batch)
        self._batch = []


@contextmanager
def recording(path: Path) -> Iterator[Recording]:
    """Record into a new file.

    An existing one is never replaced, since it may be a real cluster's only log.
    """
    with new_file(path) as draft, closing(LogWriter(draft)) as log:
        yield Recording(log)
