"""Keeps a node's reports until the scheduler has logged them.

A report holds all that has happened to its allocation, so only the newest matters. Each allocation
is in at most one batch, and an outage of any length costs one report for each allocation.
"""

from rota_events.inputs import Report
from rota_events.times import SECOND

FIRST_RETRY_US = SECOND
LAST_RETRY_US = 4 * SECOND
MAX_BATCH_REPORTS = 500

Batch = tuple[int, list[Report]]


class ReportOutbox:
    """Gathers reports into numbered batches, and repeats each batch until it is acknowledged.

    A report of a start waits until `linger_us` after the last batch, in case the exit follows.
    """

    __slots__ = (
        "_batch_of",
        "_batches",
        "_last_number",
        "_linger_us",
        "_quiet_until_us",
        "_retry_at_us",
        "_retry_us",
        "_unsent",
        "_urgent",
    )

    def __init__(self, linger_us: int) -> None:
        self._linger_us = linger_us
        self._unsent: dict[str, Report] = {}
        self._urgent = False
        self._quiet_until_us = 0
        self._batches: dict[int, dict[str, Report]] = {}
        self._batch_of: dict[str, int] = {}
        self._last_number = 0
        self._retry_us = FIRST_RETRY_US
        self._retry_at_us = 0

    def next_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def put(self, report: Report) -> None:
        self.drop(report.allocation)
        self._unsent[report.allocation] = report
        if report.end or report.signals or not report.started:
            self._urgent = True

    def drop(self, allocation: str) -> None:
        self._unsent.pop(allocation, None)
        if number := self._batch_of.pop(allocation, 0):
            batch = self._batches[number]
            del batch[allocation]
            if not batch:
                del self._batches[number]

    def acknowledge(self, number: int) -> list[Report]:
        """Drop a batch that has been logged, and return its reports."""
        batch = self._batches.pop(number, {})
        for allocation in batch:
            del self._batch_of[allocation]
        return list(batch.values())

    def retry_now(self) -> None:
        self._retry_at_us = 0
        self._retry_us = FIRST_RETRY_US

    def take_due(self, now_us: int) -> list[Batch]:
        """Return the batches to send now, both repeated and new."""
        due: list[Batch] = []
        if self._batches and now_us >= self._retry_at_us:
            due = [(number, list(batch.values())) for number, batch in self._batches.items()]
            self._retry_us = min(2 * self._retry_us, LAST_RETRY_US)
            self._retry_at_us = now_us + self._retry_us
        if self._unsent and (self._urgent or now_us >= self._quiet_until_us):
            if not self._batches:
                self._retry_us = FIRST_RETRY_US
                self._retry_at_us = now_us + FIRST_RETRY_US
            reports = list(self._unsent.values())
            for first in range(0, len(reports), MAX_BATCH_REPORTS):
                due.append(self._open_batch(reports[first : first + MAX_BATCH_REPORTS]))
            self._unsent.clear()
            self._urgent = False
            self._quiet_until_us = now_us + self._linger_us
        return due

    def next_deadline_us(self) -> int | None:
        if self._unsent and self._batches:
            return min(self._quiet_until_us, self._retry_at_us)
        if self._unsent:
            return self._quiet_until_us
        return self._retry_at_us if self._batches else None

    def _open_batch(self, reports: list[Report]) -> Batch:
        number = self.next_number()
        self._batches[number] = {report.allocation: report for report in reports}
        for report in reports:
            self._batch_of[report.allocation] = number
        return number, reports
